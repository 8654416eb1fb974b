#include "app/document_service.h"

#include <utility>

#include "base/log.h"

namespace reprise::app {
namespace {

/// The route is logged without the document's id, so that the id does not survive a deletion.
constexpr const char* kDocumentsRoute = "/v1/documents";

}  // namespace

DocumentService::DocumentService(const std::filesystem::path& store,
                                 std::shared_ptr<remote::RemoteStore> remote, RequestLog& request_log)
    : request_log_(request_log),
      // The log quotes prompts, and so may quote a text that is now deleted.
      store_(store, std::move(remote), [&request_log](const Invalidation& invalidation) {
          request_log.forget_texts(invalidation.tenant);
      }) {}

PrefillResult DocumentService::put(const LoadedModel* model, const std::string& tenant,
                                   const DocumentUpload& upload, const GenerationObserver& observer) {
    if (model == nullptr)
        return {.info =
                    store_.put(tenant, upload.id, upload.text, upload.metadata, upload.precondition).info};

    const RequestRecorder recorder(*model, request_log_, tenant, kDocumentsRoute);
    const std::string preamble = model->prefixes.preamble();
    scheduler::Request request = model->prefixes.prefill_request(
        tenant, chat::PromptDocument{.id = upload.id, .text = upload.text}, upload.metadata.use);
    scheduler::Request::Document& span = request.documents.front();
    const TokenSpan text_tokens = TokenSpan(request.prompt).subspan(span.begin);

    claim_before_change(*model, tenant, upload.id, upload.text);
    PrefillResult result{
        .info = store_.put(tenant, upload.id, upload.text, upload.metadata, upload.precondition, text_tokens)
                    .info,
        .prefix = request.prompt};
    stamp_version(span, result.info);
    model->prefixes.remember(result.info, preamble, request.prompt);
    model->scheduler.claim_document(request);
    if (!upload.prefills || request.prompt.empty()) return result;
    try {
        result.summary = run_prefill(*model, recorder, request, result.info, observer);
    } catch (const Error& failure) {
        log::info("a document is stored, and its prefill is left to the first question: {}", failure.what());
    }
    return result;
}

PrefillResult DocumentService::prefill(const LoadedModel& model, const std::string& tenant,
                                       const std::string& id, const GenerationObserver& observer) {
    const RequestRecorder recorder(model, request_log_, tenant, kDocumentsRoute);
    const std::string preamble = model.prefixes.preamble();
    const documents::Document document = store_.get(tenant, id);
    const scheduler::Request request =
        model.prefixes.prefill_request(tenant, document, document.info.metadata.use);
    model.prefixes.remember(document.info, preamble, request.prompt);
    model.scheduler.claim_document(request);

    PrefillResult result{.info = document.info, .prefix = request.prompt};
    if (!request.prompt.empty())
        result.summary = run_prefill(model, recorder, request, result.info, observer);
    return result;
}

void DocumentService::remove(const LoadedModel* model, const std::string& tenant, const std::string& id,
                             const documents::Precondition& precondition) {
    if (model != nullptr) claim_before_change(*model, tenant, id, /*new_text=*/"");
    store_.remove(tenant, id, precondition);
}

std::vector<DocumentStatus> DocumentService::list(const LoadedModel* model, const std::string& tenant) {
    std::vector<documents::DocumentInfo> infos = store_.list(tenant);
    std::vector<CacheStatus> cached;
    if (model != nullptr) cached = model->prefixes.cache_statuses(store_, tenant, infos);

    std::vector<DocumentStatus> statuses(infos.size());
    for (size_t index = 0; index < infos.size(); ++index) {
        statuses[index].info = std::move(infos[index]);
        if (model != nullptr) statuses[index].cache = cached[index];
    }
    return statuses;
}

DocumentStatus DocumentService::status_of(const LoadedModel* model, const std::string& tenant,
                                          documents::DocumentInfo info) {
    DocumentStatus status{.info = std::move(info)};
    try {
        if (model != nullptr)
            status.cache = model->prefixes.cache_statuses(store_, tenant, {&status.info, 1}).front();
    } catch (const Error& failure) {
        log::debug("a document was not looked up in the cache: {}", failure.what());
    }
    return status;
}

/// Prompts may have quoted the old text without naming the document. Claiming their state for the document
/// just before the change makes the invalidation remove it too. Does nothing if the text stays the same.
void DocumentService::claim_before_change(const LoadedModel& model, const std::string& tenant,
                                          const std::string& id, std::string_view new_text) {
    for (const char* use : {"chat", "completion"}) {
        try {
            const documents::Document document = store_.get(tenant, id);
            if (document.text == new_text) return;
            model.scheduler.claim_document(model.prefixes.prefill_request(tenant, document, use));
        } catch (const Error& failure) {
            // There is no such text, or no prompt of this form could have held it.
            log::debug("no state was claimed: {}", failure.what());
            if (failure.kind() == ErrorKind::not_found || failure.kind() == ErrorKind::unavailable) return;
        }
    }
}

/// A document that is cached already is reported as a hit without being restored.
scheduler::RequestSummary DocumentService::run_prefill(const LoadedModel& model,
                                                       const RequestRecorder& recorder,
                                                       const scheduler::Request& request,
                                                       const documents::DocumentInfo& info,
                                                       const GenerationObserver& observer) {
    const CacheStatus status = model.prefixes.cache_statuses(store_, request.tenant, {&info, 1}).front();
    if (!status.is_cached()) return recorder.run(request, observer).summary;
    return {.cached_tokens = status.tokens,
            .source = status.is_in_ram ? scheduler::CacheTier::ram : scheduler::CacheTier::disk,
            .reason = cache::MissReason::hit,
            .matched_tokens = status.tokens};
}

}  // namespace reprise::app
