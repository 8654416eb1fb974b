#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "engine/engine.h"
#include "scheduler/memory_budget.h"
#include "scheduler/options.h"
#include "scheduler/request.h"

namespace reprise::scheduler {

/// What a model's requests cost in memory, and so how long one may be and how many may wait. The longest
/// sequence always fits beside a full queue, so an accepted request can always run. Any thread may call.
class MemoryPlan {
public:
    /// Plans with `options.state_bytes`. `draft` may be null. The engines must outlive
    /// this. Throws an Error if not even a short sequence fits.
    MemoryPlan(engine::Engine& model, engine::Engine* draft, const SchedulerOptions& options);

    /// For running sequences, idle state and requests together.
    [[nodiscard]] uint64_t state_bytes() const { return state_bytes_; }

    /// The most tokens of a sequence that fits in memory, whatever the engine allows.
    [[nodiscard]] size_t longest_sequence() const { return longest_sequence_; }

    /// The most that a running sequence takes in both models, if another pays for its first `shared` tokens.
    [[nodiscard]] uint64_t sequence_bytes(size_t tokens, size_t shared = 0) const;

    /// What the draft tokens of a batch add to its sequences.
    [[nodiscard]] uint64_t batch_bytes() const;

    /// Takes the memory of a request's prompt and connection. Throws an `unavailable` Error if other requests
    /// leave no room for it.
    [[nodiscard]] MemoryBudget::Charge charge(const Request& request) const;

    /// The sum of those charges.
    [[nodiscard]] uint64_t request_bytes() const { return requests_->used(); }

private:
    [[nodiscard]] size_t longest_within(uint64_t bytes) const;

    engine::Engine& model_;
    engine::Engine* draft_;
    uint64_t connection_bytes_;
    uint64_t state_bytes_;
    size_t longest_sequence_;
    std::shared_ptr<MemoryBudget> requests_;
};

}  // namespace reprise::scheduler
