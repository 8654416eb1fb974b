#include "api/document_store.h"

#include <format>

#include "api/answer.h"
#include "api/document_prefixes.h"
#include "api/errors.h"
#include "api/witness.h"

namespace reprise::api {
namespace {

documents::Condition condition_of(const HttpRequest& request) {
    return [&request](const documents::Entry* entry) {
        const std::string_view wanted = request.header("if-match");
        if (!wanted.empty() && !names_version(wanted, entry))
            throw Refusal(412, "the document is not the version that If-Match names: GET it for its ETag");
        if (names_version(request.header("if-none-match"), entry))
            throw Refusal(412, "the document exists in a version that If-None-Match rules out");
    };
}

/// What reading a document would report, if the cache has it already.
std::optional<scheduler::Summary> if_cached(const Backend& backend, const std::string& tenant,
                                            const documents::Entry& entry) {
    const Standing standing = backend.prefixes.standings(backend, tenant, {&entry, 1}).front();
    if (!standing.is_cached()) return std::nullopt;
    return scheduler::Summary{.cached_tokens = standing.tokens,
                              .source = standing.is_in_ram ? scheduler::Source::ram : scheduler::Source::disk,
                              .reason = cache::Reason::hit,
                              .matched_tokens = standing.tokens};
}

}  // namespace

Uploaded store_document(const Backend& backend, const HttpRequest& request, const Upload& upload) {
    const Witness witness(backend, request.tenant, "/v1/documents");  // The id would outlast the document.
    const std::string edition = DocumentPrefixes::edition(backend);
    scheduler::Request reading = DocumentPrefixes::reading(
        backend, request.tenant, {.id = upload.id, .text = upload.text}, upload.details.use);
    scheduler::Request::Document& span = reading.documents.front();
    const auto [entry, change] =
        backend.documents.put(request.tenant, upload.id, upload.text, upload.details, condition_of(request),
                              TokenSpan(reading.prompt).subspan(span.begin));
    span.version = entry.version;
    backend.prefixes.remember(entry, edition, reading.prompt);

    Uploaded done{.entry = entry, .prefix = reading.prompt};
    if (!upload.read_in || reading.prompt.empty()) return done;
    if (change == documents::Change::none) done.reading = if_cached(backend, request.tenant, entry);
    if (!done.reading)
        done.reading =
            witness.run(reading, {.still_wanted = request.connected, .on_progress = upload.on_progress})
                .summary;
    return done;
}

void remove_document(const Backend& backend, const HttpRequest& request) {
    backend.documents.remove(request.tenant, request.id, condition_of(request));
}

std::string etag_of(const documents::Entry& entry) {
    return std::format("\"{}\"", entry.hash);
}

// No other tag can hold a whole hash, and people also paste one without its quotes.
bool names_version(std::string_view tags, const documents::Entry* entry) {
    return entry != nullptr && (tags == "*" || tags.contains(entry->hash));
}

}  // namespace reprise::api
