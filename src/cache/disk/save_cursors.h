#pragma once

#include <algorithm>
#include <cstddef>
#include <deque>
#include <optional>
#include <utility>
#include <vector>

#include "cache/disk/record.h"
#include "cache/disk/write_queue.h"

namespace reprise::disk {

/// Where the last few saves ended. A long prompt is saved every few pages, and each of those saves would
/// otherwise cost as much as all of the prompt before it.
template <class Progress>
class SaveCursors {
public:
    struct Place {
        std::vector<Key> keys;  ///< To start a PrefixHashes with.
        std::optional<Progress> progress;
    };

    /// The place of the save that `snapshot` continues, or else the start.
    Place take(const WeakSnapshot& snapshot) {
        const auto found = std::ranges::find_if(marks_, [&](const Bookmark& mark) {
            return mark.tokens.size() == snapshot.fresh && mark.place.keys.front() == snapshot.root &&
                   mark.documents == snapshot.documents &&
                   common_prefix(mark.tokens, snapshot.tokens) == snapshot.fresh;
        });
        if (found == marks_.end()) return {.keys = {snapshot.root}};
        Place place = std::move(found->place);
        marks_.erase(found);
        return place;
    }

    /// Call it once all of `snapshot` is saved.
    void put(const WeakSnapshot& snapshot, PrefixHashes chain, Progress progress) {
        constexpr size_t kKept = 4;
        // Only a request that is still running stops at a page's end. The next one checks everything again.
        if (snapshot.tokens.size() % kv::kPageTokens != 0) return;
        if (marks_.size() == kKept) marks_.pop_front();
        marks_.push_back({.tokens = snapshot.tokens,
                          .documents = snapshot.documents,
                          .place = {.keys = std::move(chain).keys(), .progress = std::move(progress)}});
    }

    void clear() { marks_.clear(); }

private:
    struct Bookmark {
        Tokens tokens;
        std::vector<DocumentSpan> documents;
        Place place;
    };

    std::deque<Bookmark> marks_;
};

}  // namespace reprise::disk
