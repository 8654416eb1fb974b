#include "app/sections.h"

#include <algorithm>
#include <functional>
#include <ranges>
#include <span>
#include <tuple>

#include "chat/conversation.h"
#include "documents/search/boundaries.h"

namespace reprise::app {
namespace {

using documents::Boundary;
using documents::Break;

/// Chooses where to cut one range in two.
class CutChooser {
public:
    /// It avoids a cut that leaves fewer than `margin` bytes on one side.
    CutChooser(std::string_view text, TextRange range, size_t margin)
        : text_(text), range_(range), margin_(std::min(margin, (range.end - range.begin) / 4)) {}

    /// The range's begin if it is a single character.
    [[nodiscard]] size_t choose(std::span<const Boundary> boundaries) const {
        // A short section is better than a divided paragraph, but a heading alone is no section.
        const size_t least = std::max(margin_ / 8, 1UZ);
        const std::ranges::subrange inside(
            std::ranges::lower_bound(boundaries, range_.begin + least, {}, &Boundary::offset),
            std::ranges::upper_bound(boundaries, range_.end - least, {}, &Boundary::offset));
        if (inside.begin() >= inside.end()) return between_words();
        const auto strength = [&](const Boundary& boundary) {
            return std::tuple(boundary.kind >= Break::paragraph, room_at(boundary.offset) >= margin_,
                              boundary.kind, -boundary.level, lot_of(boundary.offset));
        };
        return std::ranges::max_element(inside, {}, strength)->offset;
    }

private:
    [[nodiscard]] size_t room_at(size_t offset) const {
        return std::min(offset - range_.begin, range_.end - offset);
    }

    /// In a text that repeats itself the hashes are equal, and the middle keeps the recursion shallow.
    [[nodiscard]] std::pair<size_t, size_t> lot_of(size_t offset) const {
        constexpr size_t kHashedBytes = 48;
        return {std::hash<std::string_view>()(text_.substr(offset, kHashedBytes)), room_at(offset)};
    }

    [[nodiscard]] size_t between_words() const {
        const size_t margin = std::max(margin_, 1UZ);
        const auto best_where = [&](const auto& is_allowed) {
            size_t best = range_.begin;
            std::pair<size_t, size_t> best_lot;
            for (size_t offset = range_.begin + margin; offset + margin <= range_.end; ++offset) {
                if (!is_allowed(offset)) continue;
                if (const auto lot = lot_of(offset); lot > best_lot)
                    std::tie(best, best_lot) = std::pair(offset, lot);
            }
            return best;
        };
        const size_t at_space = best_where([&](size_t offset) { return text_[offset] == ' '; });
        if (at_space != range_.begin) return at_space;
        return best_where(
            [&](size_t offset) { return (static_cast<uint8_t>(text_[offset]) & 0xC0U) != 0x80U; });
    }

    std::string_view text_;
    TextRange range_;
    size_t margin_;
};

}  // namespace

std::vector<TextRange> cut_sections(std::string_view text, const model::Vocabulary& vocabulary,
                                    size_t max_tokens) {
    // A longer range is cut without being counted. Ordinary text has about half as many.
    constexpr size_t kMaxBytesPerToken = 8;
    const std::vector<Boundary> boundaries = documents::find_boundaries(text);
    std::vector<TextRange> sections;
    for (std::vector<TextRange> open{{.begin = 0, .end = text.size()}}; !open.empty();) {
        const TextRange range = open.back();
        open.pop_back();
        const std::string_view part = range.of(text);
        if (part.find_first_not_of(chat::kWhiteSpace) == std::string_view::npos) continue;
        const bool fits =
            part.size() <= kMaxBytesPerToken * max_tokens && count_tokens(part, vocabulary) <= max_tokens;
        const size_t cut = fits ? range.begin : CutChooser(text, range, max_tokens).choose(boundaries);
        if (cut == range.begin) {
            sections.push_back(range);
        } else {
            open.insert(open.end(), {{.begin = cut, .end = range.end}, {.begin = range.begin, .end = cut}});
        }
    }
    return sections;
}

size_t count_tokens(std::string_view text, const model::Vocabulary& vocabulary) {
    return vocabulary.tokenize(text, {.parse = false}).size();
}

}  // namespace reprise::app
