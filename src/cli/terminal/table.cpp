#include "cli/terminal/table.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <ranges>
#include <sstream>
#include <string_view>

#include "base/printable.h"

namespace reprise::cli {
namespace {

constexpr size_t kColumnGap = 2;
constexpr size_t kNarrowestColumn = 10;

/// In a terminal's columns, as fmt pads it.
size_t display_width(std::string_view text) {
    const size_t room = 2 * text.size();
    return room - (fmt::formatted_size("{:{}}", text, room) - text.size());
}

std::vector<std::string> words_in(const std::string& text) {
    std::istringstream stream(text);
    return std::views::istream<std::string>(stream) | std::views::transform(strip_controls) |
           std::ranges::to<std::vector>();
}

/// Breaks between words, and within a word that is wider than a line.
std::vector<std::string> wrapped(const std::string& text, size_t width) {
    std::vector<std::string> lines;
    for (std::string word : words_in(text)) {
        if (!lines.empty() && display_width(lines.back()) + 1 + display_width(word) <= width) {
            lines.back() += ' ' + word;
            continue;
        }
        while (!word.empty()) {
            lines.push_back(fmt::format("{:.{}}", word, width));
            word.erase(0, lines.back().size());
        }
    }
    return lines;
}

}  // namespace

TablePrinter::TablePrinter(std::span<const std::string> headings, std::span<const std::string> names) {
    if (isatty(STDOUT_FILENO) != 0) {
        const size_t columns = terminal_columns(Stream::out);
        size_t first = display_width(headings.front());
        for (const std::string& name : names) first = std::max(first, display_width(name));
        first = std::min(first, columns / 3);
        const size_t share = (columns - first) / (headings.size() - 1);
        if (share >= kColumnGap + kNarrowestColumn && first >= kColumnGap) {
            widths_.assign(headings.size(), share - kColumnGap);
            widths_.front() = first;
        }
    }
    print_row(headings, TextStyle::bold);
}

void TablePrinter::print_row(std::span<const std::string> cells, TextStyle style) const {
    if (widths_.empty()) {
        std::vector<std::string> fields{strip_controls(cells.front())};  // A name keeps its spaces.
        for (const std::string& cell : cells.subspan(1)) fields.push_back(joined(words_in(cell), " "));
        print_line(joined(fields, "\t"), style);
        return;
    }
    std::vector<std::string> lines;
    for (size_t indent = 0; const auto& [cell, width] : std::views::zip(cells, widths_)) {
        const std::vector<std::string> parts = wrapped(cell, width);
        lines.resize(std::max(lines.size(), parts.size()));
        for (auto&& [line, part] : std::views::zip(lines, parts))
            line = fmt::format("{:{}}{}", line, indent, part);
        indent += width + kColumnGap;
    }
    print_line(joined(lines, "\n"), style);
}

}  // namespace reprise::cli
