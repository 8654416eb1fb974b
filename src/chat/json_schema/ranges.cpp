#include "chat/json_schema/ranges.h"

#include <algorithm>
#include <utility>

namespace reprise::json_schema {

CharSet::CharSet(std::vector<CharRange> ranges) {
    std::ranges::sort(ranges);
    for (const CharRange& range : ranges) {
        if (ranges_.empty() || range.first > ranges_.back().last + 1) ranges_.push_back(range);
        ranges_.back().last = std::max(ranges_.back().last, range.last);
    }
}

CharSet CharSet::of(std::u32string_view characters) {
    std::vector<CharRange> ranges;
    for (const char32_t character : characters) ranges.push_back({character, character});
    return CharSet(std::move(ranges));
}

bool CharSet::has(char32_t character) const {
    const auto range = std::ranges::lower_bound(ranges_, character, {}, &CharRange::last);
    return range != ranges_.end() && range->first <= character;
}

CharSet CharSet::operator~() const {
    CharSet rest;
    char32_t next = 0;
    for (const auto& [first, last] : ranges_) {
        if (first > next) rest.ranges_.push_back({next, first - 1});
        next = last + 1;
    }
    if (next <= kLastChar) rest.ranges_.push_back({next, kLastChar});
    return rest;
}

CharSet CharSet::operator|(const CharSet& other) const {
    std::vector<CharRange> both = ranges_;
    both.insert(both.end(), other.ranges_.begin(), other.ranges_.end());
    return CharSet(std::move(both));
}

}  // namespace reprise::json_schema
