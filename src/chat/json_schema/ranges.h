#pragma once

#include <algorithm>
#include <cstddef>
#include <initializer_list>
#include <limits>
#include <span>
#include <string_view>
#include <vector>

namespace reprise::json_schema {

constexpr char32_t kLastChar = 0x10FFFF;

struct CharRange {
    char32_t first = 0;
    char32_t last = 0;

    auto operator<=>(const CharRange&) const = default;
};

/// A set of Unicode code points.
class CharSet {
public:
    CharSet() = default;
    CharSet(std::initializer_list<CharRange> ranges) : CharSet(std::vector(ranges)) {}
    explicit CharSet(std::vector<CharRange> ranges);

    static CharSet all() { return {{0, kLastChar}}; }
    static CharSet of(std::u32string_view characters);

    /// Sorted, and neither overlapping nor adjacent.
    [[nodiscard]] std::span<const CharRange> ranges() const { return ranges_; }
    [[nodiscard]] bool empty() const { return ranges_.empty(); }
    [[nodiscard]] bool has(char32_t character) const;

    CharSet operator~() const;
    CharSet operator|(const CharSet& other) const;
    CharSet operator&(const CharSet& other) const { return ~(~*this | ~other); }
    auto operator<=>(const CharSet&) const = default;

private:
    std::vector<CharRange> ranges_;
};

/// An inclusive range of counts, such as that of `minItems` and `maxItems`.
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
