#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "base/error.h"

namespace reprise::scheduler {

/// What is left of `whole` after `part`, if anything.
constexpr uint64_t left_of(uint64_t whole, uint64_t part) {
    return whole - std::min(whole, part);
}

/// What a client is told in place of std::bad_alloc.
inline Error out_of_memory() {
    return {ErrorKind::unavailable,
            "the system has too little memory for this request: send it again later, or shorten it"};
}

/// A number of bytes, and how many of them are taken. It only counts: those who share it decide what to do
/// when it runs out. Any thread may call.
class MemoryBudget {
public:
    static constexpr uint64_t kUnlimited = std::numeric_limits<int64_t>::max();

    /// Takes bytes of a budget for as long as it lives, even beyond the limit. One thread at a time may call.
    class Charge {
    public:
        Charge() = default;
        Charge(std::shared_ptr<MemoryBudget> budget, uint64_t bytes);
        Charge(Charge&& other) noexcept
            : budget_(std::move(other.budget_)), bytes_(std::exchange(other.bytes_, 0)) {}
        Charge& operator=(Charge&& other) noexcept {
            std::swap(budget_, other.budget_);
            std::swap(bytes_, other.bytes_);
            return *this;
        }
        Charge(const Charge&) = delete;
        Charge& operator=(const Charge&) = delete;
        ~Charge();

        [[nodiscard]] uint64_t bytes() const { return bytes_; }

    private:
        std::shared_ptr<MemoryBudget> budget_;
        uint64_t bytes_ = 0;
    };

    /// What one scheduler holds of a budget that other models' schedulers may share. Its running state is
    /// firm, and its idle state gives way to anybody's running state. One thread at a time may call.
    ///
    /// A request that fits on its own must be able to run, whatever the other models hold. So one share at a
    /// time may overdraw the budget, and the others then shrink to make up for it.
    class Share {
    public:
        /// `wake` is called, on any thread, when the share may have to shrink or may go on. It must be quick.
        Share(std::shared_ptr<MemoryBudget> budget, std::function<void()> wake);
        Share(const Share&) = delete;
        Share& operator=(const Share&) = delete;
        ~Share();

        /// The most firm bytes that it could hold within the limit.
        [[nodiscard]] uint64_t room() const;

        /// How much of `spare`, the bytes that nobody holds firmly, its idle state may take: what the others
        /// leave, but at least an equal part.
        [[nodiscard]] uint64_t idle_room(uint64_t spare) const;

        void hold(uint64_t firm_bytes, uint64_t idle_bytes);

        /// Reports the size of its pages, which a request reaches only gradually after it is counted.
        void note_pages(uint64_t bytes) { budget_->pages_ += bytes - std::exchange(page_bytes_, bytes); }

        /// Joins the line of those that need to overdraw, unless it is in it.
        void ask_to_overdraw();
        void leave_line();

        /// Whether nobody is before it in that line.
        [[nodiscard]] bool may_overdraw() const;

    private:
        friend MemoryBudget;

        std::shared_ptr<MemoryBudget> budget_;
        std::function<void()> wake_;
        uint64_t firm_bytes_ = 0;
        uint64_t idle_bytes_ = 0;
        uint64_t page_bytes_ = 0;
    };

    explicit MemoryBudget(uint64_t limit = kUnlimited) : limit_(limit) {}

    [[nodiscard]] uint64_t limit() const { return limit_; }
    [[nodiscard]] uint64_t firm() const { return firm_; }  ///< All that is used, but for idle state.
    [[nodiscard]] uint64_t used() const { return firm_ + idle_; }
    [[nodiscard]] uint64_t available() const { return left_of(limit_, used()); }
    [[nodiscard]] uint64_t page_bytes() const { return pages_; }

private:
    /// The changes are modulo 2^64. `changer` is null for a Charge.
    void change(uint64_t firm_change, uint64_t idle_change, const Share* changer);
    void wake_others(const Share* changer) const;

    uint64_t limit_;
    std::atomic<uint64_t> firm_ = 0;
    std::atomic<uint64_t> idle_ = 0;
    std::atomic<uint64_t> pages_ = 0;

    mutable std::mutex mutex_;
    std::vector<const Share*> shares_;
    std::vector<const Share*> line_;
};

}  // namespace reprise::scheduler
