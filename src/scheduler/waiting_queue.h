#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <ranges>
#include <span>
#include <string>
#include <vector>

#include "scheduler/capacity.h"

namespace reprise::scheduler {

/// The requests that wait for a slot or for room, and the choice of the next to admit.
///
/// Preempted requests go first. Each tenant's others are first come, first served. Among tenants, the one
/// with the fewest slots goes first, and then the one admitted longest ago. A request that wants a busy slot
/// waits without blocking the others.
///
/// A request with a much shorter prefill, such as a cache hit, may overtake that order, and may displace
/// prompts that are being prefilled if the cache keeps their work. Such requests hold others up for at most
/// half of the time, and one with a long answer is preempted in turn.
class WaitingQueue {
public:
    /// For how long at a stretch requests may be admitted out of turn.
    static constexpr std::chrono::seconds kOvertakingBurst{10};

    /// Both must outlive this.
    WaitingQueue(ModelContext& model_context, const Capacity& capacity)
        : model_context_(model_context), capacity_(capacity), credited_until_(model_context.now()) {}

    void push(std::shared_ptr<RequestState> request);
    void clear() { entries_.clear(); }

    [[nodiscard]] auto requests() const {
        return entries_ | std::views::transform([](const auto& entry) { return entry->request; });
    }
    [[nodiscard]] size_t size() const { return entries_.size(); }
    [[nodiscard]] bool empty() const { return entries_.empty(); }

    struct Admission {
        std::shared_ptr<RequestState> request;
        std::vector<std::shared_ptr<RequestState>> displaced;  ///< The caller must first preempt these.
    };

    /// Takes out the next request that may run beside `active`, if any. It drops cancelled requests.
    std::optional<Admission> pop(ActiveRequests active, std::span<const Slot> slots);

    /// Says that a request has left its state in the cache, which may shorten the prefill of those that wait.
    void note_cached_state();

    /// Whether the disk has yet to say how much of a waiting prompt it has.
    [[nodiscard]] bool awaits_disk() const;

private:
    struct Entry {
        enum class Disk : uint8_t { not_asked, asked, answered };

        std::shared_ptr<RequestState> request;
        std::optional<size_t> in_memory;  ///< Its leading tokens that RAM or a running request has.
        size_t on_disk = 0;
        Disk disk = Disk::not_asked;
    };
    using EntryRef = std::shared_ptr<Entry>;

    void update_credit(ActiveRequests active);
    [[nodiscard]] std::optional<Admission> overtake(std::vector<EntryRef> ready, const EntryRef& first,
                                                    ActiveRequests active, size_t slots);
    [[nodiscard]] std::optional<Admission> make_room(Entry& entry, ActiveRequests active, size_t slots);
    [[nodiscard]] std::optional<Admission> take_back(const EntryRef& entry, ActiveRequests active,
                                                     size_t slots);
    Admission take(const EntryRef& entry, Admission admission);
    [[nodiscard]] size_t expected_prefill(Entry& entry, ActiveRequests active);
    [[nodiscard]] bool is_much_shorter(size_t prefill, size_t other) const;
    [[nodiscard]] size_t displaceable_prefill(const RequestState& request) const;
    [[nodiscard]] bool cache_keeps_work(const RequestState& request) const;
    void ask_disk(const EntryRef& entry);

    ModelContext& model_context_;
    const Capacity& capacity_;
    std::list<EntryRef> entries_;
    std::map<std::string, uint64_t> last_admissions_;  ///< The serial number of each tenant's latest.
    uint64_t admissions_ = 0;

    std::vector<std::weak_ptr<RequestState>> overtakers_;  ///< Those admitted out of turn, while active.
    Time::duration credit_ = kOvertakingBurst;             ///< It falls while they hold others up.
    Time credited_until_;
    bool is_held_up_ = false;
};

}  // namespace reprise::scheduler
