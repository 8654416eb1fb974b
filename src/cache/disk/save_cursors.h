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

/// Remembers where the last few saves ended. A long prompt is saved every few pages during prefill, and
/// without a cursor each save would hash and look up the whole prefix again.
template <class Progress>
class SaveCursors {
public:
    struct Place {
        std::vector<Key> keys;  ///< The prefix hashes so far.
        std::optional<Progress> progress;
    };

    /// Removes and returns the end of the save that `snapshot` continues. If there is none, returns the
    /// start.
    Place take(const WeakSnapshot& snapshot) {
        const auto found = std::ranges::find_if(cursors_, [&](const Cursor& cursor) {
            return cursor.tokens.size() == snapshot.first_unsaved &&
                   cursor.place.keys.front() == snapshot.root && cursor.documents == snapshot.documents &&
                   common_prefix(cursor.tokens, snapshot.tokens) == snapshot.first_unsaved;
        });
        if (found == cursors_.end()) return {.keys = {snapshot.root}};
        Place place = std::move(found->place);
        cursors_.erase(found);
        return place;
    }

    /// Call it once all of `snapshot` is saved.
    void put(const WeakSnapshot& snapshot, PrefixHashes hashes, Progress progress) {
        constexpr size_t kKept = 4;
        // A save that ends inside a page is the last of its request. The next request checks everything
        // again.
        if (snapshot.tokens.size() % kv::kPageTokens != 0) return;
        if (cursors_.size() == kKept) cursors_.pop_front();
        cursors_.push_back({.tokens = snapshot.tokens,
                            .documents = snapshot.documents,
                            .place = {.keys = std::move(hashes).keys(), .progress = std::move(progress)}});
    }

    void clear() { cursors_.clear(); }

private:
    struct Cursor {
        Tokens tokens;
        std::vector<DocumentSpan> documents;
        Place place;
    };

    std::deque<Cursor> cursors_;
};

}  // namespace reprise::disk
