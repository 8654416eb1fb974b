#pragma once

#include <llama.h>

#include <cstddef>
#include <vector>

#include "kv/positions.h"

namespace reprise::model {

/// The positions of `count` image rows from index `first`, laid out for llama_batch::pos: all times, then all
/// rows, all columns, and zeros. A model without M-RoPE reads only the times.
inline std::vector<llama_pos> image_positions(const kv::Positions& positions, size_t first, size_t count) {
    std::vector<llama_pos> all(4 * count);
    for (size_t i = 0; i < count; ++i) {
        const kv::Position position = positions.at(first + i);
        all[i] = static_cast<llama_pos>(position.time);
        all[count + i] = static_cast<llama_pos>(position.row);
        all[2 * count + i] = static_cast<llama_pos>(position.column);
    }
    return all;
}

}  // namespace reprise::model
