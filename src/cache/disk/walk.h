#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "cache/disk/index.h"

namespace reprise::disk {

/// A record on the path of a token sequence, and the position up to which its tokens match.
struct RecordMatch {
    IndexRow row;
    size_t end = 0;
};

/// The record that starts at token `at` of the sequence, if any. A corrupt row matches nothing: `end` is
/// `at`.
std::optional<RecordMatch> match_at(Index& index, const PrefixHashes& hashes, size_t at);

/// The consecutive records that match the sequence from token `first` on, which must be the start of a
/// record.
std::vector<RecordMatch> walk(Index& index, const PrefixHashes& hashes, size_t first);

/// The sequence's checkpoints that lie within a matched record or at its end, in order.
std::vector<IndexRow> checkpoints_in(Index& index, const PrefixHashes& hashes, const RecordMatch& match);

/// The checkpoints of other sequences that continue after the end of `fork`. It stops once it has `enough`.
std::vector<IndexRow> checkpoints_beyond(Index& index, const RecordMatch& fork, size_t enough);

}  // namespace reprise::disk
