#include "documents/search/passages.h"

#include <algorithm>
#include <ranges>

#include "documents/search/boundaries.h"

namespace reprise::documents {
namespace {

/// A shorter start is joined to the first sentences of a long paragraph, and is no passage by itself.
constexpr size_t kShortestPassageBytes = 200;

bool has_only_headings(std::string_view text) {
    return std::ranges::all_of(std::views::split(text, '\n'), [](const auto& line) {
        return std::string_view(line).starts_with('#') || without_margins(std::string_view(line)).empty();
    });
}

/// Where the passage that starts at `start` ends. `text` ends with its page.
size_t passage_end(std::string_view text, size_t start, std::span<const Boundary> boundaries,
                   size_t max_code_points) {
    const size_t limit = start + first_code_points(text.substr(start), max_code_points).size();
    const auto after = [&](size_t offset) {
        return std::ranges::upper_bound(boundaries, offset, {}, &Boundary::offset);
    };
    const Boundary* best = nullptr;
    for (const Boundary& boundary : std::span(after(start), after(limit))) {
        const std::string_view before = text.substr(start, boundary.offset - start);
        if (boundary.kind == Break::heading && !has_only_headings(before)) return boundary.offset;
        if (before.size() >= kShortestPassageBytes && (best == nullptr || boundary.kind >= best->kind))
            best = &boundary;
    }
    if (limit == text.size()) return limit;
    if (best != nullptr) return best->offset;
    const size_t from = start + first_code_points(text.substr(start), max_code_points / 2).size();
    return from + word_break_before(text.substr(from), limit - from);
}

}  // namespace

std::vector<std::string_view> split_passages(std::string_view text, std::span<const size_t> page_starts,
                                             size_t max_code_points) {
    const std::vector<Boundary> boundaries = find_boundaries(text);
    std::vector<std::string_view> passages;
    for (size_t start = 0; start < text.size();) {
        const auto next_page = std::ranges::upper_bound(page_starts, start);
        const std::string_view to_page_end =
            next_page == page_starts.end() ? text : text.substr(0, *next_page);
        const size_t end = passage_end(to_page_end, start, boundaries, max_code_points);
        const std::string_view passage = without_margins(text.substr(start, end - start));
        if (!passage.empty()) passages.push_back(passage);
        start = end;
    }
    return passages;
}

}  // namespace reprise::documents
