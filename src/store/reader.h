#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "pages/snapshot.h"
#include "store/folder.h"

namespace reprise::store {

/// A search for a longer prefix than the caller has.
struct Search {
    Scope scope;
    Tokens tokens;
    size_t limit = 0;     ///< The longest prefix that is of use.
    pages::Prefix start;  ///< What the caller has.
    size_t held = 0;      ///< How far the pages of `start` reach.
};

struct Found {
    /// Longer than the search's start, whose pages it shares where it can.
    std::optional<pages::Prefix> prefix;
    pages::Rank rank = pages::Rank::interval;  ///< Of its checkpoint.

    size_t held = 0;     ///< Leading tokens whose pages are on disk.
    size_t matched = 0;  ///< Those, and any after them that were evicted lately.
    Tokens onward;       ///< How a stored sequence goes on from there, if it and the search's do.

    bool met_damage = false;
    std::vector<Row>
        unreadable;  ///< Damaged or gone. They should be removed, so that they are written again.
};

/// Looks `search` up under the key `root`, and reads what it finds into `memory`, on several threads.
/// A record that fails shortens the result; only the index can throw.
Found read_prefix(const Folder& folder, Index& index, const Key& root, const Search& search,
                  pages::Memory& memory);

/// The longest prefix of `tokens` that the index says can be resumed from. It reads no record.
size_t resumable_prefix(Index& index, const Key& root, TokenSpan tokens, const pages::Shape& shape);

}  // namespace reprise::store
