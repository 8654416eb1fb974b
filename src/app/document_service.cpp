#include "app/document_service.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <utility>

#include "app/document_expiry.h"
#include "base/log.h"
#include "documents/extract/text.h"

namespace reprise::app {
namespace {

/// The route is logged without the document's id, so that the id does not survive a deletion.
constexpr const char* kDocumentsRoute = "/v1/documents";

/// A prefix that is cached already is reported as a hit without being restored.
scheduler::RequestSummary summary_of_hit(const CacheStatus& status) {
    if (status.needs_no_state()) return {.reason = cache::MissReason::hit};
    return {.cached_tokens = status.tokens,
            .source = status.is_in_ram ? scheduler::CacheTier::ram : scheduler::CacheTier::disk,
            .reason = cache::MissReason::hit,
            .matched_tokens = status.tokens};
}

void add_section(PrefillResult& result, const DocumentPrefix& prefix, scheduler::RequestSummary more) {
    const bool is_first = !result.summary;
    scheduler::RequestSummary& sum = result.summary ? *result.summary : result.summary.emplace();
    if (is_first || (sum.computed_tokens == 0 && more.computed_tokens > 0)) {
        std::swap(sum, more);
        result.prefix = prefix.tokens;
    }
    sum.cached_tokens += more.cached_tokens;
    sum.computed_tokens += more.computed_tokens;
    sum.restore_ms += more.restore_ms;
    sum.prompt_ms += more.prompt_ms;
}

void claim_all(const LoadedModel& model, const std::string& tenant, const documents::DocumentInfo& info,
               std::span<const DocumentPrefix> prefixes) {
    for (const DocumentPrefix& prefix : prefixes)
        model.scheduler.claim_document(prefix.prefill_request(tenant, info));
}

}  // namespace

DocumentService::DocumentService(const std::filesystem::path& store,
                                 std::shared_ptr<remote::RemoteStore> remote, RequestLog& request_log)
    : request_log_(request_log),
      has_remote_(remote != nullptr),
      // The log quotes prompts, and so may quote a text that is now deleted.
      store_(store, std::move(remote),
             [&request_log](const Invalidation& invalidation) {
                 request_log.forget_texts(invalidation.tenant);
             }),
      expiry_(keep_expiring(store_)) {}

PrefillResult DocumentService::put(const LoadedModel* model, const std::string& tenant,
                                   const DocumentUpload& upload, const GenerationObserver& observer) {
    const std::string& text = upload.document.text;
    if (text.size() > documents::kMaxTextBytes) {
        throw Error(ErrorKind::invalid, fmt::format("the text is larger than {} MiB: store it in parts",
                                                    documents::kMaxTextBytes / kMiB));
    }
    if (model == nullptr) {
        claim_before_change(model, tenant, upload.document.info.id, text);
        return {.info = store_.put(tenant, upload.document, upload.precondition).info};
    }

    // It must count as having arrived before the change, or its record would quote the old text.
    const RequestRecorder recorder(*model, request_log_, tenant, kDocumentsRoute);
    const DocumentLookup lookup(*model, store_, tenant);
    const std::vector<DocumentPrefix> prefixes = model->prefixes.of(text, upload.document.info.metadata.use);
    const TokenSpan start = TokenSpan(prefixes.front().tokens).subspan(prefixes.front().text_begin);

    claim_before_change(model, tenant, upload.document.info.id, text);
    // Made before the old version's state is purged, the claims keep the sections that have not changed.
    const auto claim = [&](const documents::DocumentInfo& stored) {
        claim_all(*model, tenant, stored, prefixes);
    };
    const documents::DocumentInfo info =
        store_.put(tenant, upload.document, upload.precondition, start, claim).info;
    lookup.remember(info, prefixes);
    try {
        if (upload.prefills) return run_prefill(*model, recorder, tenant, info, prefixes, observer);
    } catch (const Error& failure) {
        log::info("a document is stored, and its prefill is left to the first question: {}", failure.what());
    }
    return {.info = info};
}

PrefillResult DocumentService::prefill(const LoadedModel& model, const std::string& tenant,
                                       const std::string& id, const GenerationObserver& observer) {
    const RequestRecorder recorder(model, request_log_, tenant, kDocumentsRoute);
    const DocumentLookup lookup(model, store_, tenant);
    const documents::Document document = store_.get(tenant, id);
    const std::vector<DocumentPrefix> prefixes = model.prefixes.of(document.text, document.info.metadata.use);
    lookup.remember(document.info, prefixes);
    claim_all(model, tenant, document.info, prefixes);
    return run_prefill(model, recorder, tenant, document.info, prefixes, observer);
}

void DocumentService::remove(const LoadedModel* model, const std::string& tenant, const std::string& id,
                             const documents::Precondition& precondition) {
    claim_before_change(model, tenant, id, /*new_text=*/"");
    store_.remove(tenant, id, precondition);
}

DocumentPage DocumentService::list(const LoadedModel* model, const std::string& tenant,
                                   documents::DocumentRange range) {
    if (range.limit) ++*range.limit;  // One more tells whether there is another page.
    std::vector<documents::DocumentInfo> infos = store_.list(tenant, range);
    DocumentPage page{.has_more = infos.size() == range.limit};
    if (page.has_more) infos.pop_back();
    std::vector<CacheStatus> cached;
    if (model != nullptr) cached = DocumentLookup(*model, store_, tenant).statuses(infos);

    page.documents.resize(infos.size());
    for (size_t index = 0; index < infos.size(); ++index) {
        page.documents[index].info = std::move(infos[index]);
        if (model != nullptr) page.documents[index].cache = cached[index];
    }
    return page;
}

PrefillPlan DocumentService::plan(const LoadedModel& model, const std::string& tenant,
                                  std::span<const std::string> ids, bool may_evict,
                                  const GenerationObserver& observer) {
    const std::set<std::string_view> wanted(std::from_range, ids);
    std::vector<documents::DocumentInfo> infos = store_.list(tenant);
    if (may_evict) std::erase_if(infos, [&](const auto& info) { return !wanted.contains(info.id); });
    std::vector<PlannedDocument> surveyed = survey_documents(model, store_, tenant, std::move(infos));
    for (PlannedDocument& document : surveyed) document.is_wanted = wanted.contains(document.info.id);

    const bool is_unlimited = may_evict && wanted.size() == 1;
    PrefillPlan plan =
        plan_prefill(std::move(surveyed), is_unlimited ? budget_bytes(-1) : room_for_documents(model));

    std::optional<double> ms_per_token = request_log_.prefill_ms_per_token(tenant, model.name);
    const bool is_notable = plan.tokens >= PrefillPlan::kNotableTokens || !plan.left_out.empty();
    if (!ms_per_token && plan.tokens > 0 && is_notable) ms_per_token = time_prefill(model, plan, observer);
    if (ms_per_token) plan.seconds = *ms_per_token * static_cast<double>(plan.tokens) / 1000;
    return plan;
}

DocumentStatus DocumentService::status_of(const LoadedModel* model, const std::string& tenant,
                                          documents::DocumentInfo info) {
    DocumentStatus status{.info = std::move(info)};
    try {
        if (model != nullptr)
            status.cache = DocumentLookup(*model, store_, tenant).statuses({&status.info, 1}).front();
    } catch (const Error& failure) {
        log::debug("a document was not looked up in the cache: {}", failure.what());
    }
    return status;
}

/// Prompts may have quoted the old text without naming the document. Claiming their state for the document
/// just before the change makes the invalidation remove it too. Does nothing if the text stays the same.
void DocumentService::claim_before_change(const LoadedModel* model, const std::string& tenant,
                                          const std::string& id, std::string_view new_text) {
    if (model != nullptr) claim_old_text(*model, tenant, id, new_text);
    if (!loaded_models_) return;
    for (const std::shared_ptr<const LoadedModel>& other : loaded_models_()) {
        if (other.get() != model && other->runtime.generates()) claim_old_text(*other, tenant, id, new_text);
    }
}

void DocumentService::claim_old_text(const LoadedModel& model, const std::string& tenant,
                                     const std::string& id, std::string_view new_text) {
    for (const char* use : {"chat", "completion"}) {
        try {
            const documents::Document document = store_.get(tenant, id);
            if (document.text == new_text) return;
            claim_all(model, tenant, document.info, model.prefixes.of(document.text, use));
        } catch (const Error& failure) {
            // There is no such text, or no prompt of this form could have held it.
            log::debug("no state was claimed: {}", failure.what());
            if (failure.kind() == ErrorKind::not_found || failure.kind() == ErrorKind::unavailable) return;
        }
    }
}

/// Without a disk tier, the state is kept by the remote if there is one, and its size is not known.
uint64_t DocumentService::room_for_documents(const LoadedModel& model) const {
    const bool only_fills_remote = has_remote_ && model.scheduler.properties().disk_budget == 0;
    return only_fills_remote ? budget_bytes(-1) : model.scheduler.document_budget();
}

PrefillResult DocumentService::run_prefill(const LoadedModel& model, const RequestRecorder& recorder,
                                           const std::string& tenant, const documents::DocumentInfo& info,
                                           std::span<const DocumentPrefix> prefixes,
                                           const GenerationObserver& observer) {
    const DocumentLookup lookup(model, store_, tenant);
    PrefillResult result{.info = info};
    size_t total = 0;
    for (const DocumentPrefix& prefix : prefixes) total += prefix.tokens.size();
    GenerationObserver of_section = observer;
    of_section.on_progress = [&](scheduler::PrefillProgress progress) {
        const scheduler::RequestSummary before = result.summary.value_or(scheduler::RequestSummary());
        progress.total = total;
        progress.cached += before.cached_tokens;
        progress.done += before.cached_tokens + before.computed_tokens;
        if (observer.on_progress) observer.on_progress(progress);
    };
    model.remember_kv_flags();
    uint64_t bytes = 0;
    for (const DocumentPrefix& prefix : prefixes) {
        if (prefix.tokens.empty()) continue;
        const CacheStatus status = lookup.status_of(prefix.tokens);
        bytes += status.state_bytes;
        const bool would_evict_itself = bytes > room_for_documents(model);
        if (result.summary && (would_evict_itself || !store_.is_current(tenant, info))) break;
        add_section(result, prefix,
                    status.is_cached
                        ? summary_of_hit(status)
                        : recorder.run(prefix.prefill_request(tenant, info), of_section).summary);
    }
    return result;
}

/// The milliseconds for each token of the start of the plan's longest document, which is prefilled without
/// the cache. Nothing if that fails, since a plan is of use without a time.
std::optional<double> DocumentService::time_prefill(const LoadedModel& model, const PrefillPlan& plan,
                                                    const GenerationObserver& observer) try {
    constexpr size_t kSampleTokens = 256;
    const PlannedDocument& longest = *std::ranges::max_element(
        plan.chosen, {}, [](const PlannedDocument& document) { return document.status.tokens; });
    const documents::Document document = store_.get(longest.tenant, longest.info.id);
    scheduler::Request request = model.prefixes.of(document.text, document.info.metadata.use)
                                     .front()
                                     .prefill_request(longest.tenant, document.info);
    request.prompt.resize(std::min(request.prompt.size(), kSampleTokens));
    request.documents.clear();
    request.use_cache = false;
    request.is_background = true;
    const scheduler::RequestSummary summary =
        await_result(model.scheduler.submit(std::move(request)), observer).summary;
    return summary.prompt_ms / static_cast<double>(summary.computed_tokens);
} catch (const Error& failure) {
    log::debug("the speed of prefill was not measured: {}", failure.what());
    return std::nullopt;
}

}  // namespace reprise::app
