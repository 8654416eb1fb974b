#include "app/document_service.h"

#include "app/generation.h"
#include "base/log.h"
#include "app/document_prefixes.h"
#include "server/documents/document_json.h"
#include "app/request_recorder.h"

namespace reprise::server {
namespace {

constexpr const char* kDocumentsRoute = "/v1/documents";  // In the history, an id would outlast its document.

/// Prefills what the cache lacks of a document.
scheduler::RequestSummary prefill(const Backend& backend, const RequestRecorder& recorder,
                                  const scheduler::Request& reading, const documents::DocumentInfo& entry,
                                  const app::GenerationObserver& observer) {
    const CacheStatus cache_status =
        backend.prefixes.cache_statuses(backend, reading.tenant, {&entry, 1}).front();
    if (!cache_status.is_cached()) return recorder.run(reading, observer).summary;
    return {.cached_tokens = cache_status.tokens,
            .source = cache_status.is_in_ram ? scheduler::CacheTier::ram : scheduler::CacheTier::disk,
            .reason = cache::MissReason::hit,
            .matched_tokens = cache_status.tokens};
}

/// Prompts may have had the text written out, with no word of the document. Claiming their state just before
/// the text ends makes it go too. Does nothing if the text is `kept`.
void claim_before_change(const Backend& backend, const std::string& tenant, const std::string& id,
                         std::string_view kept) {
    for (const char* use : {"chat", "completion"}) {
        try {
            const documents::Document document = backend.documents.get(tenant, id);
            if (document.text == kept) return;
            backend.scheduler.claim_document(DocumentPrefixes::reading(backend, tenant, document, use));
        } catch (const Error& failure) {
            // There is no such text, or no prompt of this form could have held it.
            log::debug("no state was claimed: {}", failure.what());
            if (failure.kind() == ErrorKind::not_found || failure.kind() == ErrorKind::unavailable) return;
        }
    }
}

}  // namespace

Uploaded store_document(const Backend& backend, const HttpRequest& request, const Upload& upload,
                        const OnProgress& on_progress) {
    const RequestRecorder recorder(backend, request.tenant, kDocumentsRoute);
    const std::string edition = DocumentPrefixes::edition(backend);
    scheduler::Request reading = DocumentPrefixes::reading(
        backend, request.tenant, chat::PromptDocument{.id = upload.id, .text = upload.text},
        upload.details.use);
    scheduler::Request::Document& span = reading.documents.front();
    claim_before_change(backend, request.tenant, upload.id, upload.text);
    Uploaded done{.entry = backend.documents
                               .put(request.tenant, upload.id, upload.text, upload.details,
                                    condition_of(request), TokenSpan(reading.prompt).subspan(span.begin))
                               .entry,
                  .prefix = reading.prompt};
    stamp_version(span, done.entry);
    backend.prefixes.remember(done.entry, edition, reading.prompt);
    backend.scheduler.claim_document(reading);
    if (!upload.read_in || reading.prompt.empty()) return done;
    try {
        done.reading = prefill(backend, recorder, reading, done.entry,
                               {.still_wanted = request.connected, .on_progress = on_progress});
    } catch (const Error& failure) {
        log::info("a document is stored, and its prefill is left to the first question: {}", failure.what());
    }
    return done;
}

Uploaded prefill_document(const Backend& backend, const HttpRequest& request, const OnProgress& on_progress) {
    const RequestRecorder recorder(backend, request.tenant, kDocumentsRoute);
    const std::string edition = DocumentPrefixes::edition(backend);
    const documents::Document document = backend.documents.get(request.tenant, request.id);
    const scheduler::Request reading =
        DocumentPrefixes::reading(backend, request.tenant, document, document.entry.details.use);
    backend.prefixes.remember(document.entry, edition, reading.prompt);
    backend.scheduler.claim_document(reading);
    Uploaded done{.entry = document.entry, .prefix = reading.prompt};
    if (!reading.prompt.empty()) {
        done.reading = prefill(backend, recorder, reading, done.entry,
                               {.still_wanted = request.connected, .on_progress = on_progress});
    }
    return done;
}

void remove_document(const Backend& backend, const HttpRequest& request) {
    claim_before_change(backend, request.tenant, request.id, /*kept=*/"");
    backend.documents.remove(request.tenant, request.id, condition_of(request));
}

}  // namespace reprise::server
