#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "engine/embedding/embedder.h"

namespace reprise::engine {

/// Pools the states of one text as they come. llama.cpp would do it over all rows of a batch, where the
/// rounding depends on the neighbours, and only for a text that fits one batch.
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

/// The norms of `llama-server`. Any from 1 up is that p-norm.
inline constexpr int32_t kNoNorm = -1;
inline constexpr int32_t kInt16Norm = 0;  ///< The largest element gets the size 32760.
inline constexpr int32_t kEuclideanNorm = 2;

/// Divides `vector` by its norm, unless that is zero.
void normalize(std::span<float> vector, int32_t norm);

}  // namespace reprise::engine
