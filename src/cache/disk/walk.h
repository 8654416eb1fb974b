#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "cache/disk/index.h"

namespace reprise::store {

/// The record that has token `at` of a chain, if one starts there, and how far it agrees with the chain.
struct Piece {
    Row row;
    size_t end = 0;
};

/// A row that does not fit its place, which only damage can cause, agrees with nothing: `end` is `at`.
std::optional<Piece> piece_at(Index& index, const Chain& chain, size_t at);

/// The pieces that follow each other from token `first` on, which must be where a record starts.
std::vector<Piece> walk(Index& index, const Chain& chain, size_t first);

/// The checkpoints of the chain that lie within a piece or at its end, in order.
std::vector<Row> checkpoints_in(Index& index, const Chain& chain, const Piece& piece);

}  // namespace reprise::store
