#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "cache/disk/index.h"

namespace reprise::disk {

/// The record that has token `at` of a chain, if one starts there, and how far it agrees with the chain.
struct RecordMatch {
    IndexRow row;
    size_t end = 0;
};

/// A row that does not fit its place, which only damage can cause, agrees with nothing: `end` is `at`.
std::optional<RecordMatch> piece_at(Index& index, const PrefixHashes& chain, size_t at);

/// The pieces that follow each other from token `first` on, which must be where a record starts.
std::vector<RecordMatch> walk(Index& index, const PrefixHashes& chain, size_t first);

/// The checkpoints of the chain that lie within a piece or at its end, in order.
std::vector<IndexRow> checkpoints_in(Index& index, const PrefixHashes& chain, const RecordMatch& piece);

}  // namespace reprise::disk
