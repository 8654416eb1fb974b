#pragma once

#include <span>
#include <vector>

// Tells rounding from a wrong result, in two sets of logits that need not have the same bits.
namespace reprise::engine {

using LogitRows = std::vector<std::vector<float>>;  ///< A row for each token.

/// The deviation() that always counts as rounding. Quantised models have the most, as the two sides quantise
/// their activations differently: about 0.04 for SmolLM2, against 0.8 or more if RoPE is left out.
inline constexpr double kMaxDeviation = 0.2;

/// How far `found` is from `expected`, where 1 is as far as one token's logits are from the next one's. That
/// unit suits any model's scale. Medians ignore the few tokens for which rounding chose another expert.
/// `found` must have a row, and may end before `expected` does.
double deviation(std::span<const std::vector<float>> found, std::span<const std::vector<float>> expected);

}  // namespace reprise::engine
