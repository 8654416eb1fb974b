#include "app/background_prefill.h"

#include <algorithm>
#include <bit>
#include <chrono>
#include <optional>
#include <ranges>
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
    using Versions = std::tuple<std::string, int64_t, int64_t>;
    for (std::optional<Versions> done; wait_until_idle(stop);) {
        try {
            // Eviction starts no new pass, since prefilling an evicted document would only evict another.
            const Versions now{model_.prefixes.preamble(), model_.scheduler.disk_epoch(),
                               documents_.revision()};
            if (std::exchange(done, now) == now) continue;
            for (const documents::TenantTotals& tenant : documents_.tenants())
                prefill_missing(stop, tenant.name);
        } catch (const std::exception& failure) {
            log::debug("documents were not prefilled: {}", failure.what());
        }
    }
}

void BackgroundPrefill::prefill_missing(const std::stop_token& stop, const std::string& tenant) {
    std::vector<documents::DocumentInfo> entries = documents_.list_local(tenant);
    std::ranges::sort(entries, std::greater(), &documents::DocumentInfo::updated_at);
    const auto cache_statuses = [&] { return model_.prefixes.cache_statuses(documents_, tenant, entries); };
    const std::vector<CacheStatus> before = cache_statuses();
    auto cached = std::ranges::count_if(before, &CacheStatus::is_cached);
    size_t prefills = 0;
    for (const auto& [entry, cache_status] : std::views::zip(entries, before)) {
        if (cache_status.is_cached() || cache_status.tokens == 0 || stop.stop_requested()) continue;
        try {
            prefill(stop, tenant, entry.id);
        } catch (const Error& failure) {
            log::debug("a document was not prefilled: {}", failure.what());
            continue;
        }
        // Stop once the cache is full, when each document only evicts another. Check after 1, 2, 4, ... of
        // them.
        if (!std::has_single_bit(++prefills)) continue;
        const auto now_cached = std::ranges::count_if(cache_statuses(), &CacheStatus::is_cached);
        if (now_cached <= std::exchange(cached, now_cached)) return;
    }
}

void BackgroundPrefill::prefill(const std::stop_token& stop, const std::string& tenant,
                                const std::string& id) {
    for (bool was_cancelled = requests_in(model_.scheduler.stats()) > 0;
         !was_cancelled || wait_until_idle(stop);) {
        const documents::Document document = documents_.get(tenant, id);
        scheduler::Request request =
            model_.prefixes.prefill_request(tenant, document, document.info.metadata.use);
        request.is_background = true;
        log::info("prefilling a document of {} tokens while idle, as its state is missing",
                  request.prompt.size());
        was_cancelled = false;
        const auto is_wanted = [&] {
            was_cancelled = stop.stop_requested() || requests_in(model_.scheduler.stats()) > 1;
            return !was_cancelled;
        };
        try {
            await_result(model_.scheduler.submit(std::move(request)), {.still_wanted = is_wanted});
            return;
        } catch (const Error&) {
            if (!was_cancelled) throw;
        }
    }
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
