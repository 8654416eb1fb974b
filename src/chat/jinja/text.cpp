#include "chat/jinja/text.h"

#include <algorithm>
#include <cassert>
#include <utility>

#include "chat/jinja/budget.h"

namespace reprise::jinja {

Text::Text(std::string bytes, uint32_t tag) : bytes_(std::move(bytes)) {
    budget::check_text_size(size());
    budget::allocate(size());
    add_mark({0, size(), tag});
}

uint32_t Text::tag_at(size_t offset) const {
    const std::span<const TaggedRange> rest = marks_from(offset);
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
    for (const TaggedRange& mark : other.marks_from(begin)) {
        if (mark.begin >= end) break;
        add_mark(
            {start + std::max(mark.begin, begin) - begin, start + std::min(mark.end, end) - begin, mark.tag});
    }
}

void Text::append(std::string_view bytes, uint32_t tag) {
    budget::check_text_size(size() + bytes.size());
    budget::allocate(bytes.size());
    bytes_ += bytes;
    add_mark({size() - bytes.size(), size(), tag});
}

std::span<const TaggedRange> Text::marks_from(size_t offset) const {
    return {std::ranges::upper_bound(marks_, offset, {}, &TaggedRange::end), marks_.end()};
}

void Text::add_mark(TaggedRange mark) {
    if (mark.tag == 0 || mark.begin == mark.end) return;
    if (!marks_.empty() && marks_.back().end == mark.begin && marks_.back().tag == mark.tag) {
        marks_.back().end = mark.end;
    } else {
        budget::allocate(sizeof(TaggedRange));
        marks_.push_back(mark);
    }
}

}  // namespace reprise::jinja
