#pragma once

#include <algorithm>
#include <cstddef>
#include <limits>

namespace reprise::json_schema {

/// How many there may be of something.
struct Count {
    static constexpr size_t kUnbounded = std::numeric_limits<size_t>::max();

    size_t min = 0;
    size_t max = kUnbounded;

    [[nodiscard]] bool is_bounded() const { return max != kUnbounded; }
    [[nodiscard]] bool empty() const { return min > max; }
    [[nodiscard]] bool has(size_t count) const { return min <= count && count <= max; }

    /// How many more may follow the first `count`, which is at most `max`.
    [[nodiscard]] Count after(size_t count) const {
        return {.min = min - std::min(min, count), .max = is_bounded() ? max - count : max};
    }

    void narrow(const Count& other) {
        min = std::max(min, other.min);
        max = std::min(max, other.max);
    }

    auto operator<=>(const Count&) const = default;
};

}  // namespace reprise::json_schema
