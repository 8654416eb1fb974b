#include "scheduler/speculative/hidden_states.h"

#include <algorithm>

namespace reprise::scheduler {

void HiddenStates::replace_from(size_t position, std::span<const float> states) {
    by_token_.erase(by_token_.lower_bound(position), by_token_.end());
    for (; !states.empty(); states = states.subspan(size_))
        by_token_[position++].assign_range(states.first(size_));
}

void HiddenStates::drop_before(size_t position) {
    by_token_.erase(by_token_.begin(), by_token_.lower_bound(position));
}

std::span<const float> HiddenStates::take(size_t position, size_t count) {
    taken_.assign(count * size_, 0);
    for (size_t i = 0; i < count; ++i) {
        if (const auto state = by_token_.extract(position + i))
            std::ranges::copy(state.mapped(), &taken_[i * size_]);
    }
    return taken_;
}

}  // namespace reprise::scheduler
