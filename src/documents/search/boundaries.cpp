#include "documents/search/boundaries.h"

#include <algorithm>
#include <ranges>
#include <span>
#include <string>

#include "documents/search/segmenter.h"

namespace reprise::documents {
namespace {

constexpr std::string_view kSpaces = " \t\n\v\f\r";

struct TextLine {
    size_t offset = 0;
    std::string_view text;  ///< Without its margins.
    uint8_t heading_level = 0;
    bool is_underline = false;
};

bool starts_code_point(char byte) {
    return (static_cast<uint8_t>(byte) & 0xC0U) != 0x80U;
}

uint8_t hash_heading_level(std::string_view line) {
    const size_t hashes = line.find_first_not_of('#');
    return hashes <= 6 && line[hashes] == ' ' ? static_cast<uint8_t>(hashes) : 0;
}

uint8_t underline_level(std::string_view line) {
    if (line.size() < 3 || line.find_first_not_of(line.front()) != std::string_view::npos) return 0;
    if (line.front() == '=') return 1;
    return line.front() == '-' ? 2 : 0;
}

std::vector<TextLine> lines_with_headings(std::string_view text) {
    std::vector<TextLine> lines;
    std::string_view fence;  // That opened the block of code, if there is one.
    for (const auto part : std::views::split(text, '\n')) {
        const std::string_view whole(part);
        TextLine line{.offset = static_cast<size_t>(whole.data() - text.data()),
                      .text = without_margins(whole)};
        if (const std::string_view start = line.text.substr(0, 3); fence.empty()) {
            if (start == "```" || start == "~~~") fence = start;
        } else if (start == fence) {
            fence = {};
        }
        if (fence.empty()) {
            line.heading_level = hash_heading_level(whole);
            const size_t count = lines.size();
            const bool follows_lone_line =
                count > 0 && !lines.back().text.empty() && (count == 1 || lines[count - 2].text.empty());
            line.is_underline = follows_lone_line && underline_level(line.text) > 0;
            if (line.is_underline) lines.back().heading_level = underline_level(line.text);
        }
        lines.push_back(line);
    }
    return lines;
}

/// Whether the line starts an item of a list or a row of a table.
bool starts_item(std::string_view line) {
    if (line.starts_with('|') || line.starts_with("•")) return true;
    const std::string_view marker = line.substr(0, line.find(' '));
    if (marker == "-" || marker == "*" || marker == "+") return true;
    // More digits are likelier to be a year at the end of a wrapped sentence.
    const size_t digits = marker.find_first_not_of("0123456789");
    return digits >= 1 && digits <= 3 && (marker.substr(digits) == "." || marker.substr(digits) == ")");
}

/// The Unicode rules end a sentence after an initial, as in "J. Smith", and after a clause's number.
bool is_whole_sentence(std::string_view piece) {
    piece = without_margins(piece);
    const std::string_view last = piece.substr(piece.find_last_of(" .", piece.size() - 2) + 1);
    const bool is_initial = last.size() == 2 && last[0] >= 'A' && last[0] <= 'Z' && last[1] == '.';
    return !is_initial && piece.find_first_not_of("0123456789.") != std::string_view::npos;
}

/// Adds the boundaries within lines that run on from one another.
void add_sentences(std::string_view text, std::span<const TextLine> lines, std::vector<Boundary>& found) {
    const size_t begin = lines.front().offset;
    const std::string_view last = lines.back().text;
    std::string prose(text.data() + begin, last.data() + last.size());
    // The Unicode rules also end a sentence at each line break.
    std::ranges::replace_if(prose, [](char byte) { return byte == '\n' || byte == '\r'; }, ' ');

    const auto first = std::ssize(found);
    size_t start = 0;
    for (const size_t end : segment_ends(prose, Segment::sentence)) {
        if (end == prose.size() || !is_whole_sentence(std::string_view(prose).substr(start, end - start)))
            continue;
        found.push_back({.offset = begin + end, .kind = Break::sentence});
        start = end;
    }
    const auto middle = std::ssize(found);
    for (const TextLine& line : lines.subspan(1)) found.push_back({.offset = line.offset});
    std::ranges::inplace_merge(found.begin() + first, found.begin() + middle, found.end(), {},
                               &Boundary::offset);
}

Break break_between(const TextLine& before, const TextLine& line) {
    if (line.heading_level > 0) return Break::heading;
    if (before.text.empty()) return Break::paragraph;
    if (line.is_underline) return Break::line;
    const bool follows_heading = before.heading_level > 0 || before.is_underline;
    return follows_heading || starts_item(line.text) ? Break::sentence : Break::line;
}

}  // namespace

std::vector<Boundary> find_boundaries(std::string_view text) {
    const std::vector<TextLine> lines = lines_with_headings(text);
    std::vector<Boundary> found;
    for (size_t first = 0, end = 1; first < lines.size(); first = end++) {
        const TextLine& line = lines[first];
        if (line.text.empty()) continue;
        while (end < lines.size() && !lines[end].text.empty() &&
               break_between(lines[end - 1], lines[end]) == Break::line)
            ++end;
        if (first > 0)
            found.emplace_back(line.offset, break_between(lines[first - 1], line), line.heading_level);
        add_sentences(text, std::span(lines).subspan(first, end - first), found);
    }
    // Where a sentence starts a line, the sentence comes first.
    found.erase(std::ranges::unique(found, {}, &Boundary::offset).begin(), found.end());
    return found;
}

size_t word_break_before(std::string_view text, size_t limit) {
    if (limit >= text.size()) return text.size();
    const size_t space = text.substr(0, limit).find_last_of(kSpaces);
    if (space != std::string_view::npos) return space + 1;

    while (limit > 0 && !starts_code_point(text[limit])) --limit;
    // One more code point tells whether a grapheme ends at the limit.
    const size_t seen = limit + first_code_points(text.substr(limit), 1).size();
    const std::vector<size_t> ends = segment_ends(text.substr(0, seen), Segment::grapheme);
    if (ends.size() > 1) return ends[ends.size() - 2];
    return limit > 0 ? limit : seen;
}

size_t count_code_points(std::string_view text) {
    return static_cast<size_t>(std::ranges::count_if(text, starts_code_point));
}

std::string_view first_code_points(std::string_view text, size_t count) {
    for (size_t offset = 0; offset < text.size(); ++offset) {
        if (starts_code_point(text[offset]) && count-- == 0) return text.substr(0, offset);
    }
    return text;
}

std::string_view without_margins(std::string_view text) {
    text.remove_prefix(std::min(text.find_first_not_of(kSpaces), text.size()));
    return text.substr(0, text.find_last_not_of(kSpaces) + 1);
}

}  // namespace reprise::documents
