#include "kv/page_table.h"

#include <algorithm>
#include <cassert>

namespace reprise::kv {

PageTable::PageTable(KvPool& memory, const Prefix& prefix)
    : memory_(&memory),
      length_(prefix.length),
      full_(prefix.pages),
      window_(divide_up(length_, kPageTokens)),
      positions_(prefix.positions) {
    assert(full_.size() >= window_.size());
    assert(length_ == 0 || !memory.shape().needs_checkpoints() || prefix.checkpoint->position == length_);
    full_.resize(window_.size());
    if (prefix.checkpoint) std::ranges::copy_backward(prefix.checkpoint->window, window_.end());
    if (const size_t tail = length_ % kPageTokens; tail > 0) {
        full_.back() = memory.full().copy(full_.back(), tail);
        window_.back() =
            window_.back() ? memory.window().copy(window_.back(), tail) : memory.window().allocate();
    }
}

void PageTable::reserve(size_t count) {
    while (full_.size() * kPageTokens < length_ + count) {
        window_.resize(full_.size());  // In case the last call ran out of memory half-way.
        window_.push_back(memory_->window().allocate());
        full_.push_back(memory_->full().allocate());
    }
}

void PageTable::advance(size_t count) {
    const size_t first_held = first_window_page();
    length_ += count;
    assert(length_ <= full_.size() * kPageTokens);
    for (size_t page = first_held; page < first_window_page(); ++page) window_[page].reset();
}

CheckpointRef PageTable::checkpoint(Bytes opaque) const {
    return std::make_shared<Checkpoint>(length_, window_at(length_), std::move(opaque));
}

CheckpointRef PageTable::checkpoint_ahead(size_t count) const {
    return std::make_shared<Checkpoint>(length_ + count, window_at(length_ + count));
}

std::vector<Page> PageTable::window_at(size_t position) const {
    const size_t start = memory_->shape().window_start(position);
    if (start == position) return {};
    return {std::from_range, window().first(divide_up(position, kPageTokens)).subspan(start / kPageTokens)};
}

size_t PageTable::first_window_page() const {
    return memory_->shape().window_start(length_) / kPageTokens;
}

}  // namespace reprise::kv
