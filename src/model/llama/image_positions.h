#pragma once

#include <llama.h>

#include <cstddef>
#include <vector>

#include "kv/positions.h"

namespace reprise::model {

/// The positions of `count` rows of an image from index `first`, as a batch of llama.cpp's wants them.
/// A model without M-RoPE reads only the first quarter.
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
