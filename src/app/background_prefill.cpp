#include "app/background_prefill.h"

#include <bit>
#include <chrono>
#include <optional>
#include <tuple>
#include <utility>

#include "app/generation.h"
#include "base/log.h"

namespace reprise::app {
namespace {

constexpr std::chrono::seconds kQuietTime{5};

size_t requests_in(const scheduler::SchedulerStats& stats) {
    return stats.active + stats.waiting;
}

}  // namespace

BackgroundPrefill::BackgroundPrefill(const LoadedModel& model, documents::DocumentStore& documents)
    : model_(model), documents_(documents), thread_([this](const std::stop_token& stop) { loop(stop); }) {}

void BackgroundPrefill::loop(const std::stop_token& stop) {
    using Versions = std::tuple<Key, int64_t, int64_t>;
    for (std::optional<Versions> done; wait_until_idle(stop);) {
        try {
            // Eviction starts no new pass, since prefilling an evicted document would only evict other state.
            const Versions now{model_.prefixes.identity("chat"), model_.scheduler.disk_epoch(),
                               documents_.revision()};
            if (std::exchange(done, now) != now && !prefill_missing(stop)) done.reset();
        } catch (const std::exception& failure) {
            log::debug("documents were not prefilled: {}", failure.what());
        }
    }
}

PrefillPlan BackgroundPrefill::plan(const std::stop_token& stop) const {
    std::vector<PlannedDocument> all;
    for (const documents::TenantTotals& tenant : documents_.tenants()) {
        all.append_range(
            survey_documents(model_, documents_, tenant.name, documents_.list_local(tenant.name), stop));
    }
    return plan_prefill(std::move(all), model_.scheduler.document_budget());
}

bool BackgroundPrefill::prefill_missing(const std::stop_token& stop) {
    const PrefillPlan planned = plan(stop);
    uint64_t cached_bytes = planned.cached_bytes;
    size_t prefills = 0;
    for (const PlannedDocument& document : planned.chosen) {
        if (document.status.state_bytes == 0) continue;
        try {
            if (!prefill(stop, document)) return false;
        } catch (const Error& failure) {
            log::debug("a document was not prefilled: {}", failure.what());
            continue;
        }
        // A disk that is full or failing holds less than its budget. Check after 1, 2, 4, ... documents.
        if (!std::has_single_bit(++prefills)) continue;
        const uint64_t now_cached = plan(stop).cached_bytes;
        if (now_cached <= std::exchange(cached_bytes, now_cached)) break;
    }
    // Until every document is cached under these settings, those that the user chose may have more of them.
    if (prefills > 0 && prefills == planned.chosen.size() && planned.left_out.empty())
        model_.remember_kv_flags();
    log::debug("the idle pass is over: {} documents were prefilled, and {} do not fit", prefills,
               planned.left_out.size());
    return true;
}

bool BackgroundPrefill::prefill(const std::stop_token& stop, const PlannedDocument& planned) {
    if (stop.stop_requested() || requests_in(model_.scheduler.stats()) > 0) return false;
    const documents::Document document = documents_.get(planned.tenant, planned.info.id);
    log::info("prefilling a document of {} tokens while idle, as its state is missing",
              planned.status.tokens);
    bool was_cancelled = false;
    const auto is_wanted = [&] {
        was_cancelled = stop.stop_requested() || requests_in(model_.scheduler.stats()) > 1;
        return !was_cancelled;
    };
    const DocumentLookup lookup(model_, documents_, planned.tenant);
    try {
        for (const DocumentPrefix& prefix : model_.prefixes.of(document.text, document.info.metadata.use)) {
            if (!is_wanted()) return false;
            if (!documents_.is_current(planned.tenant, document.info)) break;
            if (lookup.status_of(prefix.tokens).is_cached) continue;
            scheduler::Request request = prefix.prefill_request(planned.tenant, document.info);
            request.is_background = true;
            await_result(model_.scheduler.submit(std::move(request)), {.still_wanted = is_wanted});
        }
    } catch (const Error&) {
        if (!was_cancelled) throw;
    }
    return !was_cancelled;
}

bool BackgroundPrefill::wait_until_idle(const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    while (!stop.stop_requested()) {
        const uint64_t batches = model_.scheduler.stats().batches;
        timer_.wait_for(lock, stop, kQuietTime, [] { return false; });
        const scheduler::SchedulerStats stats = model_.scheduler.stats();
        if (stats.batches == batches && requests_in(stats) == 0) break;
    }
    return !stop.stop_requested();
}

}  // namespace reprise::app
