#pragma once

#include <algorithm>
#include <cstddef>

namespace reprise::json_schema {

/// Bounds work that a schema can make exponential. It counts steps, so the outcome is the same on any
/// machine.
class Budget {
public:
    explicit Budget(size_t steps) : left_(steps) {}

    /// Returns whether anything is left.
    bool spend(size_t steps) {
        left_ -= std::min(steps, left_);
        return left_ > 0;
    }

    /// Calls `work` with a budget of at most `steps`, and pays for what it used.
    template <class Work>
    auto lend(size_t steps, Work work) {
        Budget part(std::min(steps, left_));
        left_ -= part.left_;
        auto result = work(part);
        left_ += part.left_;
        return result;
    }

private:
    size_t left_;
};

}  // namespace reprise::json_schema
