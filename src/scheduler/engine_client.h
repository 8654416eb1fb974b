#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "cache/paged_prompt.h"
#include "cache/ram/outline.h"
#include "kv/snapshot.h"
#include "scheduler/memory_budget.h"
#include "scheduler/request.h"
#include "scheduler/request_handle.h"
#include "scheduler/status.h"

namespace reprise::model {
class Projector;
}

namespace reprise::scheduler {

class AdapterScales;

struct EngineProperties {
    std::string engine;
    size_t context = 0;        ///< Tokens of one request.
    size_t total_context = 0;  ///< Tokens of all running requests together.
    size_t slots = 0;          ///< Requests that may run at once.
    bool exact = false;        ///< Whether logits are bit-identical under any batching and caching.
    size_t prefix_grid = 0;    ///< See engine::EngineTraits.

    bool has_draft = false;

    /// The tokens between interval checkpoints; zero if there are none, and 1 if none are needed.
    size_t checkpoint_step = 1;

    uint64_t ram_budget = 0;  ///< Both budgets are in bytes, and zero if the tier is off.
    uint64_t disk_budget = 0;

    uint64_t memory_limit = 0;  ///< For the whole process.
    uint64_t state_budget = 0;  ///< Its part for running and idle state, and for the queue.
    bool is_context_limited_by_memory = false;

    /// When a request gets the bits of a cold run: always, when it runs alone, or only by chance.
    [[nodiscard]] const char* promise() const {
        if (exact) return "batch_invariant";
        return prefix_grid > 0 ? "cached_equals_cold" : "none";
    }
};

/// Throws an `invalid` Error unless the engine has a slot of this number.
void check_slot(const EngineProperties& properties, size_t slot);

/// A slot's tokens and their KV state, detached from the scheduler. It has no tokens if the slot is empty.
struct SlotState {
    kv::Snapshot snapshot;
    size_t prompt_length = 0;             ///< The tokens after these were generated.
    std::vector<model::ImageRef> images;  ///< The images that the tokens refer to.
    bool is_uncached = false;             ///< As in Slot.
    bool has_kv = true;                   ///< If false, the snapshot has no pages and no checkpoints.
};

/// What it takes to store a SlotState, and to build one that this engine can import.
struct SlotStateSpec {
    Key weights{};
    std::string settings;                   ///< As in engine::EngineTraits.
    std::string build;                      ///< As in engine::EngineTraits.
    kv::KvPool* pool = nullptr;             ///< Imported pages must come from here. Never null.
    model::Projector* projector = nullptr;  ///< Null if the model takes no images.
};

/// The interface through which the upper layers use a model's scheduler. Any thread may call.
class EngineClient {
public:
    virtual ~EngineClient() = default;

    [[nodiscard]] virtual EngineProperties properties() const = 0;

    /// Both are as of the last batch, and do not wait for the running one.
    [[nodiscard]] virtual SchedulerStats stats() const = 0;
    [[nodiscard]] virtual std::vector<Slot> slots() const = 0;

    [[nodiscard]] virtual AdapterScales& adapters() = 0;

    /// Queues a request. Throws ContextOverflow if the prompt leaves no room for a token; an `invalid` Error
    /// if it is empty or names an unknown token, slot or adapter; an `unavailable` one if the queue is full
    /// or stopped.
    virtual RequestHandle submit(Request request) = 0;

    /// The first call may have to hash the weights.
    virtual SlotStateSpec slot_state_spec() = 0;

    // These three wait until the slot is idle. A slot that another tenant used counts as empty.

    /// Returns the slot's tokens and their state, and recomputes any state that the cache has lost.
    virtual SlotState export_slot(const std::string& tenant, size_t slot) = 0;

    /// Puts the tokens in the slot and their state in the cache, for the tenant in the snapshot's scope.
    /// State that is missing is computed. If one of its documents was invalidated after that span's
    /// `fetched_at`, the slot is emptied and nothing is cached. Throws as submit() does for invalid tokens,
    /// and changes nothing.
    virtual void import_slot(size_t slot, SlotState state) = 0;

    /// Empties the slot, and removes from every tier the state that no other slot, document or cached
    /// sequence needs. Returns how many tokens the slot had.
    virtual size_t erase_slot(const std::string& tenant, size_t slot) = 0;

    /// The cached length of each prompt, under the tenant's adapters. It loads nothing, and does not affect
    /// eviction order. Waits for the running batch.
    virtual std::vector<CachedLength> locate(const std::string& tenant,
                                             std::span<const TokenSpan> prompts) = 0;

    /// The key from which the tenant's prompts are hashed on the disk. Nothing if there is no disk tier.
    virtual std::optional<Key> root_key(const std::string& tenant) = 0;

    /// As locate(), for prompts whose keys are chained from root_key(). It reads a few pages of each for the
    /// disk (see disk::probe_prefixes), and for RAM not many more than RAM holds.
    virtual std::vector<CachedLength> probe(const std::string& tenant,
                                            std::span<const cache::PagedPrompt> prompts) = 0;

    /// The bytes of documents' state that the cache protects: on the disk, or in RAM if there is no disk
    /// tier.
    [[nodiscard]] virtual uint64_t document_budget() const = 0;

    /// About how much of that a document of `tokens` takes.
    virtual uint64_t document_bytes(size_t tokens) = 0;

    /// Describes the tenant's prefix tree in RAM, without affecting eviction order. Waits for the running
    /// batch.
    virtual cache::Outline outline(const std::string& tenant) = 0;

    /// Tags all state that quotes a stored document, in every tier, slot and running request, so that it is
    /// protected and is removed with the document. `prefill` is a request that prefills only that
    /// document. Nothing is computed or loaded. It returns at once, but later calls see its effect.
    virtual void claim_document(const Request& prefill) = 0;

    /// Applies an invalidation to RAM and the slots. Requests that use the old text continue, but cache
    /// nothing more. Waits for the running batch. The lower tiers are shared between models: see
    /// cache/disk/maintenance.h.
    virtual void forget_document(const Invalidation& invalidation) = 0;

    /// Empties the tenant's RAM tier, and waits for its queued writes, so that the disk can then be cleared.
    virtual void clear_ram(const std::string& tenant) = 0;

    /// Evicts idle state to make room for state that the caller is about to read. Waits for the running
    /// batch.
    [[nodiscard]] virtual MemoryBudget::Charge reserve_memory(uint64_t bytes) = 0;

    /// A number that changes whenever the disk loses state other than by eviction. Waits for the disk.
    virtual int64_t disk_epoch() = 0;

    /// Ends every open request with an Error, caches its state, and returns when all state is written out.
    virtual void stop() = 0;
};

}  // namespace reprise::scheduler
