#pragma once

#include <array>
#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

namespace reprise::extractor {

/// `number` in a format that Word names (`lowerRoman`), or that HTML and OpenDocument do (`i`). In digits if
/// the format is unknown.
std::string format_number(int number, std::string_view format);

/// Where a list with levels has got to.
class ListCounters {
public:
    static constexpr size_t kLevels = 10;

    /// Counts an item. `start` is the level's first number.
    void advance(size_t level, int start) { numbers_.at(level) = numbers_.at(level).value_or(start - 1) + 1; }

    /// Makes the level start again.
    void restart(size_t level) { numbers_.at(level).reset(); }

    /// The number of the level's last item. A level that was left out counts as having had one.
    int current(size_t level, int start) {
        if (!numbers_.at(level)) advance(level, start);
        return numbers_.at(level).value_or(start);
    }

private:
    std::array<std::optional<int>, kLevels> numbers_;
};

/// The first number of a list, which a file may give as anything, within a range that is safe to count on
/// from.
int first_number(std::string_view written, int usual);

}  // namespace reprise::extractor
