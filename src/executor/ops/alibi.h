#pragma once

#include <bit>
#include <cmath>
#include <cstddef>
#include <vector>

namespace reprise::executor {

/// Each head's ALiBi slope: the score penalty for each token of distance. All zeros if `max_bias` is zero.
inline std::vector<float> alibi_slopes(float max_bias, size_t heads) {
    std::vector<float> slopes(heads);
    const auto power = static_cast<double>(std::bit_floor(heads));
    for (size_t head = 0; head < heads && max_bias > 0; ++head) {
        const auto index = static_cast<double>(head);
        slopes[head] = static_cast<float>(
            std::exp2(-max_bias / power * (index < power ? index + 1 : index - power + 0.5)));
    }
    return slopes;
}

}  // namespace reprise::executor
