#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <limits>
#include <memory>
#include <utility>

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
        Charge(std::shared_ptr<MemoryBudget> budget, uint64_t bytes) : budget_(std::move(budget)) {
            resize(bytes);
        }
        Charge(Charge&&) = default;
        Charge& operator=(Charge&& other) noexcept {
            std::swap(budget_, other.budget_);
            std::swap(bytes_, other.bytes_);
            return *this;
        }
        Charge(const Charge&) = delete;
        Charge& operator=(const Charge&) = delete;
        ~Charge() { resize(0); }

        void resize(uint64_t bytes) {
            if (budget_) budget_->used_ += bytes - std::exchange(bytes_, bytes);
        }

        /// The most that this could be resized to within the limit.
        [[nodiscard]] uint64_t room() const { return left_of(budget_->limit_, budget_->used_ - bytes_); }

    private:
        std::shared_ptr<MemoryBudget> budget_;
        uint64_t bytes_ = 0;
    };

    explicit MemoryBudget(uint64_t limit = kUnlimited) : limit_(limit) {}

    [[nodiscard]] uint64_t limit() const { return limit_; }
    [[nodiscard]] uint64_t used() const { return used_; }
    [[nodiscard]] uint64_t available() const { return left_of(limit_, used_); }

private:
    uint64_t limit_;
    std::atomic<uint64_t> used_ = 0;
};

}  // namespace reprise::scheduler
