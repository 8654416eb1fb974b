#include "kv/positions.h"

#include <algorithm>
#include <cassert>

namespace reprise::kv {

void Positions::add_grid(size_t begin, size_t rows, size_t columns) {
    assert(rows > 0 && columns > 0 && (grids_.empty() || grids_.back().end <= begin));
    const size_t time = at(begin).time;
    grids_.push_back({.begin = begin,
                      .end = begin + rows * columns,
                      .columns = columns,
                      .time = time,
                      .next_time = time + std::max(rows, columns)});
}

Position Positions::at(size_t index) const {
    const Grid* grid = last_from(&Grid::begin, index);
    if (grid != nullptr && index < grid->end) {
        const size_t cell = index - grid->begin;
        return {grid->time, grid->time + cell / grid->columns, grid->time + cell % grid->columns};
    }
    const size_t time = grid == nullptr ? index : grid->next_time + (index - grid->end);
    return {time, time, time};
}

size_t Positions::index_of(Position position) const {
    const Grid* grid = last_from(&Grid::time, position.time);
    if (grid == nullptr) return position.time;
    if (position.time > grid->time) return grid->end + (position.time - grid->next_time);
    return grid->begin + (position.row - grid->time) * grid->columns + (position.column - grid->time);
}

bool Positions::is_in_grid(size_t index) const {
    const Grid* grid = last_from(&Grid::begin, index);
    return grid != nullptr && index < grid->end;
}

const Positions::Grid* Positions::last_from(size_t Grid::* member, size_t value) const {
    const auto after = std::ranges::upper_bound(grids_, value, {}, member);
    return after == grids_.begin() ? nullptr : &after[-1];
}

}  // namespace reprise::kv
