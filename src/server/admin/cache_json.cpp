#include "server/admin/cache_json.h"

#include <nlohmann/json.hpp>

namespace reprise::server {
namespace {

Json sums_json(const app::MinuteTotals& sums) {
    return {{"requests", sums.requests},
            {"reused_tokens", sums.reused_tokens},
            {"read_tokens", sums.read_tokens},
            {"saved_ms", sums.saved_ms}};
}

Json difference_json(const std::optional<app::PromptDiff>& difference) {
    if (!difference) return nullptr;
    return {{"before", difference->before}, {"sent", difference->sent}, {"known", difference->known}};
}

Json record_json(const app::RequestRecord& lookup) {
    return {{"time", std::chrono::system_clock::to_time_t(lookup.arrival)},
            {"model", lookup.model},
            {"route", lookup.route},
            {"finished", lookup.is_finished},
            {"prompt_tokens", lookup.prompt_tokens},
            {"reused_tokens", lookup.reused_tokens},
            {"read_tokens", lookup.read_tokens},
            {"matched", lookup.matched_tokens},
            {"source", lookup.source},
            {"reason", lookup.reason},
            {"prompt_ms", lookup.prompt_ms},
            {"saved_ms", lookup.saved_ms},
            {"difference", difference_json(lookup.difference)}};
}

}  // namespace

Json request_log_json(app::RequestLog& request_log, const std::string& tenant) {
    app::MinuteTotals totals;
    Json timeline = Json::array();
    for (const app::MinuteTotals& minute : request_log.minutes(tenant)) {
        totals.requests += minute.requests;
        totals.reused_tokens += minute.reused_tokens;
        totals.read_tokens += minute.read_tokens;
        totals.saved_ms += minute.saved_ms;
        timeline.push_back({{"time", minute.start}});
        timeline.back().update(sums_json(minute));
    }
    Json requests = Json::array();
    for (const app::RequestRecord& lookup : request_log.records(tenant))
        requests.push_back(record_json(lookup));
    return {
        {"totals", sums_json(totals)}, {"timeline", std::move(timeline)}, {"requests", std::move(requests)}};
}

Json verify_json(const disk::VerifyReport& findings) {
    return {{"object", "cache.findings"},        {"clean", findings.is_clean()},
            {"records", findings.sound.records}, {"bytes", findings.sound.bytes},
            {"damaged", findings.damaged},       {"missing", findings.missing},
            {"strays", findings.strays},         {"index_damaged", findings.is_index_damaged},
            {"weights", findings.sound_weights}, {"damaged_weights", findings.damaged_weights}};
}

Json weights_json(const disk::WeightUsage& usage) {
    return {{"bytes", usage.bytes}, {"files", usage.files}};
}

Json cleared_json() {
    return {{"object", "cache"}, {"cleared", true}};
}

}  // namespace reprise::server
