#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

// Where a UTF-8 text may be cut, in any script. Offsets are in bytes. Any thread may call.
namespace reprise::documents {

/// Weakest first. `line` is the end of a line within a sentence.
enum class Break : uint8_t { line, sentence, paragraph, heading };

struct Boundary {
    size_t offset = 0;  ///< Where the next piece starts.
    Break kind = Break::line;
    uint8_t level = 0;  ///< Of a heading, from 1 to 6.

    bool operator==(const Boundary&) const = default;
};

/// In order, one for each offset, and none at either end of the text. Headings are Markdown's. A list's item
/// or a table's row counts as a sentence. An edit moves only the boundaries of its own paragraph.
std::vector<Boundary> find_boundaries(std::string_view text);

/// For a run of text without a boundary: the last place up to `limit` that follows a space, or else lies
/// between two graphemes. It is above zero unless the text is empty.
size_t word_break_before(std::string_view text, size_t limit);

size_t count_code_points(std::string_view text);

/// The first `count` code points, or all of a shorter text.
std::string_view first_code_points(std::string_view text, size_t count);

/// Without the ASCII white space at both ends.
std::string_view without_margins(std::string_view text);

}  // namespace reprise::documents
