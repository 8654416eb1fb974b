#include "documents/serialized_document.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <array>
#include <ranges>

#include "base/strings.h"
#include "documents/document_db.h"

namespace reprise::documents {
namespace {

// The format is this line, then each field as "LENGTH:BYTES\n", and then the SHA-256 of all that in
// hexadecimal. Fields are only ever added at the end, and a reader ignores those that it does not know. So
// the first release, which wrote nine, reads the text of any document.
constexpr std::string_view kMagicLine = "Reprise document 1\n";
constexpr size_t kRequiredFields = 9;
constexpr size_t kFields = 20;
constexpr size_t kHashDigits = 64;

int64_t number_in(std::string_view field) {
    return parse_number<int64_t>(field, 10).value_or(0);
}

std::vector<size_t> numbers_in(std::string_view field) {
    std::vector<size_t> numbers;
    for (const auto digits : std::views::split(field, ' '))
        numbers.push_back(number_in(std::string_view(digits)));
    return numbers;
}

}  // namespace

std::vector<std::byte> pack(std::string_view tenant, const Document& document) {
    const DocumentInfo& entry = document.info;
    const FileInfo& file = entry.metadata.file;
    std::string text(kMagicLine);
    const auto add = [&](std::string_view field) { text += fmt::format("{}:{}\n", field.size(), field); };
    add(tenant);
    add(entry.id);
    for (const int64_t number : {entry.version, entry.created_at, entry.updated_at})
        add(std::to_string(number));
    add(entry.metadata.use);
    add(entry.metadata.filename);
    add(entry.metadata.purpose);
    add(document.text);
    const bool has_file_fields = !file.hash.empty() || entry.metadata.expires_at != 0;
    if (!entry.metadata.source.empty() || has_file_fields) add(entry.metadata.source);
    if (has_file_fields) {
        add(file.hash);
        add(std::to_string(file.bytes));
        add(file.name);
        add(file.media_type);
        add(file.encoding);
        add(std::to_string(file.extractor));
        add(fmt::to_string(fmt::join(file.page_starts, " ")));
        add(fmt::to_string(fmt::join(file.unread_pages, " ")));
        add(document.original);
    }
    if (entry.metadata.expires_at != 0) add(std::to_string(entry.metadata.expires_at));
    text += hash_of(text);
    return {std::from_range, std::as_bytes(std::span(text))};
}

std::optional<SerializedDocument> unpack(std::span<const std::byte> bytes) {
    std::string_view rest(reinterpret_cast<const char*>(bytes.data()), bytes.size());
    if (rest.size() < kMagicLine.size() + kHashDigits || !rest.starts_with(kMagicLine) ||
        !rest.ends_with(hash_of(rest.substr(0, rest.size() - kHashDigits)))) {
        return std::nullopt;
    }
    rest.remove_prefix(kMagicLine.size());
    std::array<std::string, kFields> fields;
    for (size_t index = 0; index < kFields && (index < kRequiredFields || rest.size() != kHashDigits);
         ++index) {
        const size_t colon = rest.find(':');
        const std::optional<size_t> size = parse_number<size_t>(rest.substr(0, colon), 10);
        if (!size || colon == std::string_view::npos || *size >= rest.size() - colon - 1) return std::nullopt;
        fields.at(index) = rest.substr(colon + 1, *size);
        rest.remove_prefix(colon + 1 + *size + 1);
    }
    auto& [tenant, id, version, created_at, updated_at, use, filename, purpose, text, source, file_hash,
           file_bytes, file_name, media_type, encoding, extractor, page_starts, unread_pages, original,
           expires_at] = fields;
    DocumentInfo entry{.id = id,
                       .bytes = std::ssize(text),
                       .created_at = number_in(created_at),
                       .updated_at = number_in(updated_at),
                       .hash = hash_of(text),
                       .metadata = {.use = use, .filename = filename, .purpose = purpose, .source = source},
                       .version = number_in(version)};
    entry.metadata.expires_at = number_in(expires_at);
    entry.metadata.file = {.hash = file_hash,
                           .bytes = number_in(file_bytes),
                           .name = file_name,
                           .media_type = media_type,
                           .encoding = encoding,
                           .extractor = number_in(extractor),
                           .page_starts = numbers_in(page_starts),
                           .unread_pages = numbers_in(unread_pages)};
    return SerializedDocument{
        .tenant = tenant,
        .document = {.info = std::move(entry), .text = std::move(text), .original = std::move(original)}};
}

}  // namespace reprise::documents
