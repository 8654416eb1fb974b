#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "engine/embedding/embedder.h"

namespace reprise::engine {

/// Pools one text's hidden states as they arrive. llama.cpp's pooling runs over the whole batch, so it is not
/// batch-invariant, and needs the text to fit in one batch.
class Pooler {
public:
    explicit Pooler(Pooling pooling) : pooling_(pooling) {}

    /// Takes the next token's state, or for ranking the scores of the text so far.
    void add(std::span<const float> row);

    [[nodiscard]] Embedding finish() &&;

private:
    Pooling pooling_;
    size_t rows_ = 0;
    Embedding kept_;
    std::vector<double> sums_;
};

/// The values of `llama-server`'s embd_normalize. Any p from 1 up selects the p-norm.
inline constexpr int32_t kNoNorm = -1;
inline constexpr int32_t kInt16Norm = 0;  ///< Scales the largest magnitude to 32760.
inline constexpr int32_t kEuclideanNorm = 2;

/// Divides `vector` by its norm, unless that is zero.
void normalize(std::span<float> vector, int32_t norm);

}  // namespace reprise::engine
