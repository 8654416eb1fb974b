#include "chat/jinja/text.h"

#include <algorithm>
#include <cassert>
#include <utility>

#include "chat/jinja/budget.h"

namespace reprise::jinja {

Text::Text(std::string bytes, uint32_t tag) : bytes_(std::move(bytes)) {
    budget::check_text_size(size());
    budget::allocate(size());
    add_range({0, size(), tag});
}

uint32_t Text::tag_at(size_t offset) const {
    const std::span<const TaggedRange> rest = ranges_from(offset);
    return !rest.empty() && rest.front().begin <= offset ? rest.front().tag : 0;
}

Text Text::slice(size_t begin, size_t end) const {
    Text part;
    part.append(*this, begin, end);
    return part;
}

void Text::append(const Text& other, size_t begin, size_t end) {
    assert(begin <= end && end <= other.size());
    if (&other == this) {
        append(slice(begin, end));
        return;
    }
    const size_t start = size();
    append(std::string_view(other.bytes_).substr(begin, end - begin));
    for (const TaggedRange& range : other.ranges_from(begin)) {
        if (range.begin >= end) break;
        add_range({start + std::max(range.begin, begin) - begin, start + std::min(range.end, end) - begin,
                   range.tag});
    }
}

void Text::append(std::string_view bytes, uint32_t tag) {
    budget::check_text_size(size() + bytes.size());
    budget::allocate(bytes.size());
    bytes_ += bytes;
    add_range({size() - bytes.size(), size(), tag});
}

std::span<const TaggedRange> Text::ranges_from(size_t offset) const {
    return {std::ranges::upper_bound(ranges_, offset, {}, &TaggedRange::end), ranges_.end()};
}

void Text::add_range(TaggedRange range) {
    if (range.tag == 0 || range.begin == range.end) return;
    if (!ranges_.empty() && ranges_.back().end == range.begin && ranges_.back().tag == range.tag) {
        ranges_.back().end = range.end;
    } else {
        budget::allocate(sizeof(TaggedRange));
        ranges_.push_back(range);
    }
}

}  // namespace reprise::jinja
