#include "documents/original.h"

#include <algorithm>
#include <filesystem>
#include <utility>

#include "base/utf8.h"
#include "documents/document_db.h"

namespace reprise::documents {

void read_original(Document& document, std::string bytes, std::string_view name, const FileHints& hints) {
    Extraction extracted = extract(bytes, name, hints);
    // A declared charset is needed again whenever the file is read or downloaded.
    const std::string_view parameters =
        hints.media_type.substr(std::min(hints.media_type.find(';'), hints.media_type.size()));
    document.info.metadata.file = {
        .hash = hash_of(bytes),
        .bytes = std::ssize(bytes),
        .name = utf8::repair(std::filesystem::path(hints.filename).filename().native()),
        .media_type = extracted.media_type + utf8::repair(parameters),
        .encoding = std::string(hints.encoding),
        .extractor = kExtractorRevision,
        .page_starts = std::move(extracted.page_starts),
        .unread_pages = std::move(extracted.unread_pages)};
    document.info.hash = hash_of(extracted.text);
    document.text = std::move(extracted.text);
    document.original = document.info.has_original() ? std::move(bytes) : "";
}

std::string take_original(Document document) {
    return std::move(document.info.has_original() ? document.original : document.text);
}

}  // namespace reprise::documents
