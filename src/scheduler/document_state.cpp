// The part of EngineLoop that tells how much of the documents the cache holds, and how much it could.

#include <algorithm>
#include <ranges>
#include <utility>

#include "cache/disk/disk_cache.h"
#include "cache/document_room.h"
#include "scheduler/engine_loop.h"

namespace reprise::scheduler {

std::optional<Key> EngineLoop::root_key(const std::string& tenant) {
    if (properties_.disk_budget == 0) return std::nullopt;
    return disk_cache_->root_of({.tenant = tenant, .adapters = adapters().resolve(tenant, {})});
}

std::vector<CachedLength> EngineLoop::probe(const std::string& tenant,
                                            std::span<const cache::PagedPrompt> prompts) {
    const CacheScope scope{.tenant = tenant, .adapters = adapters().resolve(tenant, {})};
    std::vector<size_t> in_ram = probe_ram(scope, prompts);
    std::vector<size_t> on_disk(prompts.size());
    if (disk_cache_ != nullptr) {
        disk_cache_->flush();
        on_disk = disk_cache_->probe(tenant, prompts);
    }
    std::vector<CachedLength> lengths;
    for (const auto [ram, disk] : std::views::zip(in_ram, on_disk))
        lengths.push_back({.ram = ram, .disk = disk});
    return lengths;
}

/// The tree is searched by tokens, and the scheduler thread must not wait for them to be read. So they are
/// read ahead in rounds, each longer than the last, and only for the prompts that have matched so far.
std::vector<size_t> EngineLoop::probe_ram(const CacheScope& scope,
                                          std::span<const cache::PagedPrompt> prompts) {
    constexpr size_t kFirstTokens = 256;
    constexpr size_t kGrowth = 16;
    std::vector<size_t> lengths(prompts.size());
    std::vector<size_t> open(std::from_range, std::views::iota(0UZ, prompts.size()));
    size_t count = kFirstTokens;
    do {  // At least once, so that every call waits for the running batch.
        std::vector<std::pair<size_t, Tokens>> heads;
        for (const size_t index : std::exchange(open, {}))
            heads.emplace_back(index, prompts[index].head(count));
        const bool has_run = between_batches([&] {
            const cache::PrefixTree& ram = scheduler_.model_context().tiers.ram();
            for (const auto& [index, head] : heads) {
                const auto [held, resumable] = ram.peek(scope, head);
                lengths[index] = resumable;
                if (held == count) open.push_back(index);
            }
        });
        if (!has_run) throw shutting_down();
        count *= kGrowth;
    } while (!open.empty());
    return lengths;
}

uint64_t EngineLoop::document_bytes(size_t tokens) {
    uint64_t bytes = 0;
    for (const ModelContext* model_context : scheduler_.model_context().with_draft())
        bytes += cache::document_bytes(model_context->engine.kv_pool().shape(), tokens);
    return bytes;
}

uint64_t EngineLoop::document_budget() const {
    return properties_.disk_budget > 0 ? cache::disk_document_room(properties_.disk_budget)
                                       : cache::ram_document_room(properties_.ram_budget);
}

}  // namespace reprise::scheduler
