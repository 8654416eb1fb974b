#pragma once

#include <cstddef>
#include <vector>

namespace reprise::kv {

/// A token's position in the three dimensions of M-RoPE. For text, all are the same.
struct Position {
    size_t time = 0;
    size_t row = 0;
    size_t column = 0;

    bool operator==(const Position&) const = default;
};

/// Converts between a token's index in a sequence and its RoPE position. Pages are addressed by index.
///
/// The two are equal until an image is laid out as an M-RoPE grid. Its tokens share one time, and the text
/// after it continues at that time plus the grid's longer side.
class Positions {
public:
    /// Lays out `rows` times `columns` tokens from index `begin`, which is not before the last grid's end.
    void add_grid(size_t begin, size_t rows, size_t columns);

    [[nodiscard]] Position at(size_t index) const;
    [[nodiscard]] size_t index_of(Position position) const;
    [[nodiscard]] bool is_in_grid(size_t index) const;

private:
    struct Grid {
        size_t begin;
        size_t end;
        size_t columns;
        size_t time;
        size_t next_time;  ///< Of the token at `end`.
    };

    /// The last grid whose `member` is at most `value`, or null.
    [[nodiscard]] const Grid* last_from(size_t Grid::* member, size_t value) const;

    std::vector<Grid> grids_;
};

}  // namespace reprise::kv
