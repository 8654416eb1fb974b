#pragma once

#include <cstddef>
#include <cstdint>

#include "scheduler/state_memory.h"

namespace reprise::scheduler {

/// Says which requests can run at once, in the engine's context and in memory. A request counts with its
/// whole prompt from its admission on, and a prefix that requests share counts once.
class Capacity {
public:
    /// Both must outlive this.
    Capacity(ModelContext& model_context, const StateMemory& memory)
        : model_context_(model_context), memory_(memory) {}

    [[nodiscard]] bool holds(ActiveRequests active) const;

    /// Whether `request` fits beside `active`, with room for the start of its answer. Any request fits alone,
    /// once no abandoned lookup holds memory and no other model overdraws the budget.
    [[nodiscard]] bool has_room_for(const RequestState& request, ActiveRequests active) const;

    /// The tokens that can be added to the sequences of `active`, in all.
    [[nodiscard]] size_t spare_tokens(ActiveRequests active) const;

    /// The part of the context that they take, beside a further request of `newcomer` tokens. See also
    /// EngineTraits::min_stream.
    [[nodiscard]] size_t tokens_used(ActiveRequests active, size_t newcomer = 0) const;

    /// The most memory that `active` takes until the end of the next batch.
    [[nodiscard]] uint64_t bytes_used(ActiveRequests active) const;

private:
    [[nodiscard]] size_t tokens_needed(const RequestState& request, ActiveRequests active) const;
    [[nodiscard]] uint64_t bytes_needed(const RequestState& request, ActiveRequests active,
                                        size_t added) const;

    ModelContext& model_context_;
    const StateMemory& memory_;
};

}  // namespace reprise::scheduler
