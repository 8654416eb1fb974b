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
#include "app/document_prefixes.h"

namespace reprise::server {
namespace {

constexpr std::chrono::seconds kQuietTime{5};

size_t requests_in(const scheduler::SchedulerStats& usage) {
    return usage.active + usage.waiting;
}

}  // namespace

BackgroundPrefill::BackgroundPrefill(const Backend& backend)
    : backend_(backend), thread_([this](const std::stop_token& stop) { loop(stop); }) {}

void BackgroundPrefill::loop(const std::stop_token& stop) {
    using Circumstances = std::tuple<std::string, int64_t, int64_t>;
    for (std::optional<Circumstances> done; wait_until_idle(stop);) {
        try {
            // What the budget has evicted is not read again: that would only evict something else.
            const Circumstances now{DocumentPrefixes::edition(backend_), backend_.scheduler.disk_epoch(),
                                    backend_.documents.revision()};
            if (std::exchange(done, now) == now) continue;
            for (const documents::TenantTotals& tenant : backend_.documents.tenants())
                read_missing(stop, tenant.name);
        } catch (const std::exception& failure) {
            log::debug("documents were not read ahead: {}", failure.what());
        }
    }
}

void BackgroundPrefill::read_missing(const std::stop_token& stop, const std::string& tenant) {
    std::vector<documents::DocumentInfo> entries = backend_.documents.list_local(tenant);
    std::ranges::sort(entries, std::greater(), &documents::DocumentInfo::updated_at);
    const auto cache_statuses = [&] { return backend_.prefixes.cache_statuses(backend_, tenant, entries); };
    const std::vector<CacheStatus> before = cache_statuses();
    auto cached = std::ranges::count_if(before, &CacheStatus::is_cached);
    size_t reads = 0;
    for (const auto& [entry, cache_status] : std::views::zip(entries, before)) {
        if (cache_status.is_cached() || cache_status.tokens == 0 || stop.stop_requested()) continue;
        try {
            read(stop, tenant, entry.id);
        } catch (const Error& failure) {
            log::debug("a document was not read ahead: {}", failure.what());
            continue;
        }
        // Once the budget is full, each document only evicts another.
        if (!std::has_single_bit(++reads)) continue;
        const auto now_cached = std::ranges::count_if(cache_statuses(), &CacheStatus::is_cached);
        if (now_cached <= std::exchange(cached, now_cached)) return;
    }
}

void BackgroundPrefill::read(const std::stop_token& stop, const std::string& tenant, const std::string& id) {
    for (bool gave_way = requests_in(backend_.scheduler.usage()) > 0; !gave_way || wait_until_idle(stop);) {
        const documents::Document document = backend_.documents.get(tenant, id);
        scheduler::Request request =
            DocumentPrefixes::reading(backend_, tenant, document, document.entry.details.use);
        request.is_background = true;
        log::info("reading a document of {} tokens while idle, as its state is missing",
                  request.prompt.size());
        gave_way = false;
        const auto is_wanted = [&] {
            gave_way = stop.stop_requested() || requests_in(backend_.scheduler.usage()) > 1;
            return !gave_way;
        };
        try {
            app::await_result(backend_.scheduler.submit(std::move(request)), {.still_wanted = is_wanted});
            return;
        } catch (const Error&) {
            if (!gave_way) throw;
        }
    }
}

bool BackgroundPrefill::wait_until_idle(const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    while (!stop.stop_requested()) {
        const uint64_t batches = backend_.scheduler.usage().batches;
        never_.wait_for(lock, stop, kQuietTime, [] { return false; });
        const scheduler::SchedulerStats usage = backend_.scheduler.usage();
        if (usage.batches == batches && requests_in(usage) == 0) break;
    }
    return !stop.stop_requested();
}

}  // namespace reprise::server
