#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "chat/jinja/budget.h"
#include "chat/jinja/characters.h"
#include "chat/jinja/text.h"

// The algorithms of Python's str, on Text. Offsets are in bytes, widths are in characters, and a negative
// `limit` means no limit.

namespace reprise::jinja {

inline constexpr size_t kAbsent = std::string_view::npos;

enum class Side : uint8_t { left, right, both };

/// The first or last match, or kAbsent.
size_t find(std::string_view bytes, std::string_view part, size_t from = 0);
size_t find_last(std::string_view bytes, std::string_view part);

/// Removes any of `characters`, or else white space.
std::string_view strip(std::string_view bytes, Side side, std::optional<std::string_view> characters = {});

/// `part` points into `text`.
Text slice_of(const Text& text, std::string_view part);

/// Cuts at each `separator`, or else at runs of white space, starting from one side. The parts point into
/// `bytes`, and are in its order.
std::vector<std::string_view> split(std::string_view bytes, std::optional<std::string_view> separator,
                                    int64_t limit = -1, Side from = Side::left);
std::vector<std::string_view> split_lines(std::string_view bytes, bool keeps_ends = false);

Text replace(const Text& text, std::string_view old, const Text& replacement, int64_t limit);

Text repeated(const Text& text, size_t count);
Text pad(const Text& text, size_t left, const Text& fill, size_t right);
/// `side` is where the fill goes.
Text pad_to(const Text& text, int64_t width, Side side, const Text& fill);

Text change_case(const Text& text, Case target);
/// Title case for the first character, and lower case for the rest.
Text capitalize(const Text& text);

/// Appends `text` with `escape(code)` in place of each character for which `is_special(code)`.
void append_escaped(Text& out, const Text& text, auto is_special, auto escape) {
    budget::spend(text.size() / 8);
    size_t copied = 0;
    for (size_t offset = 0; offset < text.size();) {
        const auto [code, size] = character_at(text.bytes(), offset);
        if (is_special(code)) {
            budget::spend();
            out.append(text, copied, offset);
            out.append(escape(code), text.tag_at(offset));
            copied = offset + size;
        }
        offset += size;
    }
    out.append(text, copied, text.size());
}

// Parsing numbers as Python's `int` and `float` do, which allow surrounding white space, a sign, and
// underscores between digits.

/// With a `base` of 0, a prefix such as `0x` gives it. Absent also if 64 bits are too few.
std::optional<int64_t> parse_integer(std::string_view text, int64_t base);

std::optional<double> parse_float(std::string_view text);

}  // namespace reprise::jinja
