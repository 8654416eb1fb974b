#pragma once

#include <cstddef>
#include <map>
#include <span>
#include <vector>

namespace reprise::scheduler {

/// The hidden states that the target model has computed for one sequence, and its MTP head has yet to read.
class HiddenStates {
public:
    /// `size` is the floats of one token's state.
    explicit HiddenStates(size_t size) : size_(size) {}

    /// Replaces the states from token `position` on, which may have been those of rejected draft tokens.
    void replace_from(size_t position, std::span<const float> states);

    void drop_before(size_t position);

    /// The token after the last that has a state. Zero if none has.
    [[nodiscard]] size_t end() const { return by_token_.empty() ? 0 : by_token_.rbegin()->first + 1; }

    /// Removes the states of `count` tokens from `position` on, and returns them, valid until the next call.
    /// A token that the target model took from its cache has none, and gets zeros.
    std::span<const float> take(size_t position, size_t count);

private:
    size_t size_;
    std::map<size_t, std::vector<float>> by_token_;
    std::vector<float> taken_;
};

}  // namespace reprise::scheduler
