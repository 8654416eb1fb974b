#include "model/tokenizer/edited_text.h"

#include <algorithm>
#include <cassert>
#include <ranges>
#include <utility>

namespace reprise::tokenizer {

void EditedText::replace(TextRange range, std::string_view replacement) {
    assert(consumed_ <= range.begin && range.begin < range.end);
    next_ += view_.substr(consumed_, range.begin - consumed_);
    if (replacement.size() != range.end - range.begin) {
        edits_.push_back({.begin = static_cast<uint32_t>(next_.size()),
                          .end = static_cast<uint32_t>(next_.size() + replacement.size()),
                          .old_end = static_cast<uint32_t>(range.end)});
    }
    next_ += replacement;
    consumed_ = range.end;
}

void EditedText::commit() {
    if (consumed_ == 0) return;
    next_ += view_.substr(std::exchange(consumed_, 0));
    text_ = std::exchange(next_, {});
    view_ = text_;
    if (!edits_.empty()) passes_.push_back(std::exchange(edits_, {}));
}

size_t EditedText::origin(size_t at) const {
    for (const std::deque<Edit>& edits : std::views::reverse(passes_)) {
        const auto next =
            std::ranges::upper_bound(edits, at, {}, [](const Edit& edit) -> size_t { return edit.end; });
        if (next != edits.end()) at = std::min<size_t>(at, next->begin);
        if (next != edits.begin()) at = at - std::prev(next)->end + std::prev(next)->old_end;
    }
    return at;
}

}  // namespace reprise::tokenizer
