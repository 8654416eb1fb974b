#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <vector>

#include "scheduler/request_state.h"

namespace reprise::scheduler {

/// One scheduler's part of the memory budget. Running sequences come first, and idle state gets what they
/// leave, up to its own limit.
class StateMemory {
public:
    /// `model_context` must outlive this.
    StateMemory(ModelContext& model_context, std::shared_ptr<MemoryBudget> budget)
        : model_context_(model_context),
          share_(std::move(budget), [post = model_context.post] { post([] {}); }) {}

    /// The bytes that running sequences may take.
    [[nodiscard]] uint64_t room() const;

    // See MemoryBudget::Share.
    void ask_to_overdraw() { share_.ask_to_overdraw(); }
    void end_overdraft() { share_.leave_line(); }
    [[nodiscard]] bool may_overdraw() const { return share_.may_overdraw(); }

    /// Evicts idle state until `active` has room for its `running_bytes`, and RAM is within its limit.
    void trim(ActiveRequests active, uint64_t running_bytes);

    void drop_idle_state(ActiveRequests active);

    /// For when the system has refused memory that the budget allowed. For a while, room() is then less than
    /// `running_bytes`.
    void back_off(uint64_t running_bytes);

    // A lookup restores state on another thread, and goes on if its request is cancelled or preempted.
    // The first of these returns the id for the second.
    uint64_t begin_lookup(const std::shared_ptr<RequestState>& request);
    void end_lookup(uint64_t id) { lookups_.erase(id); }

    /// The bytes of the lookups that no request waits for any more.
    [[nodiscard]] uint64_t abandoned_bytes() const;

private:
    struct Lookup {
        std::weak_ptr<RequestState> request;
        uint64_t bytes = 0;
    };

    void trim(ModelContext& model, ActiveRequests active, uint64_t idle_bytes);

    ModelContext& model_context_;
    MemoryBudget::Share share_;
    std::map<uint64_t, Lookup> lookups_;
    uint64_t lookup_count_ = 0;
    uint64_t evicted_bytes_ = 0;  ///< Since the heap was last trimmed.
    uint64_t ceiling_ = 0;        ///< On room(), until `ceiling_end_`.
    Time ceiling_end_;
};

}  // namespace reprise::scheduler
