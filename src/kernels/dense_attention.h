#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "kernels/attention.h"

// Attention over contiguous keys and values, such as an encoder's. A query's sums start at the first token
// that it sees, so its result depends neither on its text's position in the batch nor on other queries.
namespace reprise::kernels {

/// One head's keys and values, arranged for the products. It is a view of memory that the caller owns.
struct DenseHead {
    size_t tokens = 0;
    size_t key_size = 0;
    size_t value_size = 0;
    float soft_cap = 0;     ///< If not zero, scores become cap * tanh(score / cap).
    float* data = nullptr;  ///< size() of them.

    [[nodiscard]] size_t size() const;
};

/// F16 rows that are `stride` numbers apart.
struct HalfRows {
    const uint16_t* data;
    size_t stride;
};

/// Fills in the kPageTokens tokens of `page`, from the rows of all tokens. Threads may fill pages at once.
void fill_dense_head(const DenseHead& head, size_t page, HalfRows keys, HalfRows values);

struct DenseQuery {
    size_t begin = 0;  ///< The tokens that it may see. If there are none, its output is zero.
    size_t end = 0;
    const uint16_t* mask = nullptr;  ///< If any, an F16 for each token of the head. Minus infinity hides one.
    float slope = 1;                 ///< The mask times this is added to the scores.
    std::optional<float> sink;       ///< The score of one more token, whose value is zero.
    std::span<const float> vector;
    std::span<float> out;
};

/// The floats of scratch memory that attend_densely needs.
size_t dense_scratch_size(const DenseHead& head, size_t queries);

/// Scores are `scale` times the dot products. Tokens that lie between those of the queries must be finite.
void attend_densely(const DenseHead& head, float scale, std::span<const DenseQuery> queries,
                    std::span<float> scratch);

}  // namespace reprise::kernels
