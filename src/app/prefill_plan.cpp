#include "app/prefill_plan.h"

#include <algorithm>
#include <functional>
#include <ranges>
#include <utility>

#include "base/os/mapped_memory.h"

namespace reprise::app {
namespace {

/// The state that a partly cached document holds. Only whole pages count, because most such documents have
/// just the template's opening, which all of them share.
uint64_t partial_bytes(const PlannedDocument& document) {
    const size_t pages = document.status.cached_tokens / kv::kPageTokens;
    return pages == 0
               ? 0
               : document.status.state_bytes / divide_up(document.status.tokens, kv::kPageTokens) * pages;
}

}  // namespace

std::vector<PlannedDocument> survey_documents(const LoadedModel& model, documents::DocumentStore& store,
                                              const std::string& tenant,
                                              std::vector<documents::DocumentInfo> infos,
                                              const std::stop_token& stop) {
    const std::vector<CacheStatus> statuses = DocumentLookup(model, store, tenant).statuses(infos, stop);
    std::vector<PlannedDocument> surveyed;
    for (auto [info, status] : std::views::zip(infos, statuses))
        surveyed.push_back({.tenant = tenant, .info = std::move(info), .status = status});
    return surveyed;
}

PrefillPlan plan_prefill(std::vector<PlannedDocument> documents, uint64_t budget) {
    std::ranges::sort(documents, std::greater(), [](const PlannedDocument& document) {
        return std::pair(document.info.updated_at, document.info.version);
    });
    PrefillPlan plan{.budget = budget};
    for (const PlannedDocument& document : documents) {
        if (document.status.is_cached) plan.cached_bytes += document.status.state_bytes;
    }
    for (PlannedDocument& document : documents) {
        if (document.status.is_cached) continue;
        const uint64_t room = budget - std::min(budget, plan.cached_bytes + plan.bytes);
        if (document.is_wanted && document.status.state_bytes <= room) {
            plan.bytes += document.status.state_bytes;
            plan.tokens += document.status.tokens - document.status.cached_tokens;
            plan.chosen.push_back(std::move(document));
            continue;
        }
        plan.cached_bytes += partial_bytes(document);  // No older document may evict that part.
        if (!document.is_wanted) continue;
        plan.left_out_bytes += document.status.state_bytes;
        plan.left_out.push_back(std::move(document));
    }
    return plan;
}

}  // namespace reprise::app
