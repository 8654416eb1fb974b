#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace reprise::extractor {

/// The kinds of formatting that change what a text means.
struct Style {
    enum class Script : uint8_t { normal, raised, lowered };

    Script script = Script::normal;
    bool is_struck = false;

    bool operator==(const Style&) const = default;
};

/// Lays out the text of every format in one way: Markdown, with tabs between a table's cells. Breaks and
/// markers are held back until text follows them. Throws an Error once the text passes kMaxTextBytes.
class Writer {
public:
    /// Text as it is. Neighbours of one style are marked together, as in `2^10` and `~~500~~`.
    void write(std::string_view text, Style style = {});

    /// Text in which a run of white space is one space, as in HTML.
    void words(std::string_view text, Style style = {});

    /// The linear form of a formula, kept apart from a number before it.
    void formula(std::string_view text);

    /// Starts the next text with `marker`, such as a bullet, unless unmark() comes first.
    void mark(std::string_view marker);
    void mark_heading(int level);
    void unmark() { marker_.clear(); }

    /// Makes sure that a new line starts, or one after a blank line.
    void end_line();
    void end_paragraph();

    /// Starts a new line, even if this one is empty.
    void line_break();

    /// Finished text, as a paragraph of its own.
    void block(std::string_view text);

    /// A table's row on one line. One that only arranges other blocks, such as a table, is written as those.
    void row(std::span<const std::string> cells, bool holds_table = false);

    /// Without white space at its end.
    [[nodiscard]] std::string take();

private:
    void close_run();

    std::string text_;
    std::string run_;  ///< What follows `text_`, in `style_`.
    Style style_;

    // Held back.
    size_t newlines_ = 0;
    bool has_space_ = false;
    std::string marker_;
};

/// `text` without white space at its ends.
std::string_view trimmed(std::string_view text);

/// `text` with each run of white space as one space, and none at its ends.
std::string on_one_line(std::string_view text);

/// `[Comment by AUTHOR: TEXT]`.
std::string comment_text(std::string_view author, std::string_view text);

/// A picture's description in brackets, or an empty string if it has none.
std::string picture_text(std::string_view description);

inline std::string_view checkbox(bool is_ticked) {
    return is_ticked ? "☒" : "☐";
}

}  // namespace reprise::extractor
