#pragma once

#include <cstddef>
#include <memory>
#include <span>

#include "scheduler/request_state.h"

namespace reprise::scheduler {

/// Admitted requests, in the order of their admission.
using ActiveRequests = std::span<const std::shared_ptr<RequestState>>;

/// Says which requests can run at once. A request counts with its whole prompt from its admission on, and a
/// prefix that requests share counts once.
class Capacity {
public:
    /// `model_context` must outlive this.
    explicit Capacity(ModelContext& model_context) : model_context_(model_context) {}

    [[nodiscard]] bool holds(ActiveRequests active) const;

    /// Whether `request` fits beside `active`, with room for the start of its answer. Any request fits alone.
    [[nodiscard]] bool has_room_for(const RequestState& request, ActiveRequests active) const;

    /// The tokens that can be added to the sequences of `active`, in all.
    [[nodiscard]] size_t spare_tokens(ActiveRequests active) const;

    /// The part of the context that they take, beside a further request of `newcomer` tokens. See also
    /// EngineTraits::min_stream.
    [[nodiscard]] size_t tokens_used(ActiveRequests active, size_t newcomer = 0) const;

private:
    [[nodiscard]] size_t tokens_needed(const RequestState& request, ActiveRequests active) const;

    ModelContext& model_context_;
};

}  // namespace reprise::scheduler
