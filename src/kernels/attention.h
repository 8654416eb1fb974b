#pragma once

#include <cstddef>
#include <numbers>
#include <optional>
#include <span>

#include "kernels/kv_block.h"

// Paged attention is summed in chunks that lie on a fixed grid of token indexes, and the chunks are merged in
// order. So a query's result depends neither on the rest of the batch nor on which thread took which chunk.
namespace reprise::kernels {

inline constexpr size_t kChunkTokens = 4 * kPageTokens;

/// One KV head of one sequence.
struct Head {
    BlockForm key;
    BlockForm value;
    size_t key_offset = 0;  ///< Of the head's block in a page.
    size_t value_offset = 0;
    std::span<std::byte* const> pages;  ///< By page number. Those that no query sees may be null.
    float soft_cap = 0;                 ///< If not zero, scores become cap * tanh(score / cap).
    /// Latent attention stores no values: they are the first value.size elements of the keys. Both offsets
    /// are then the same, and value.padded_size() is at most key.size.
    bool is_latent = false;
};

struct Query {
    size_t first = 0;  ///< The tokens that it sees, both ends included.
    size_t last = 0;
    float slope = 0;  ///< ALiBi: taken from the score for each token back from `last`.
};

/// Queries must be scaled by this, as well as by the model's own factor.
inline constexpr float kQueryScale = std::numbers::log2e_v<float>;  // The softmax runs in powers of two.

/// A partial result is this many floats: the weighted values, the largest score and the sum of weights.
/// All zeros is the result over no tokens.
inline size_t partial_size(const BlockForm& value) {
    return value.padded_size() + 16;
}

/// The floats of scratch memory that attend_chunk needs.
size_t attention_scratch_size(const Head& head, size_t queries);

/// Gives each query's partial result over one chunk. `vectors` has a row of key.size for each query.
void attend_chunk(const Head& head, size_t chunk, std::span<const Query> queries,
                  std::span<const float> vectors, std::span<float> scratch, std::span<float> partials);

/// Adds the partial results of the next chunk to `totals`, query by query.
void merge_partials(const BlockForm& value, std::span<const float> partials, std::span<float> totals);

/// Turns one query's total into its output. A `sink` is the score of one more token, whose value is zero.
void finish_attention(const BlockForm& value, std::span<const float> total, std::optional<float> sink,
                      std::span<float> out);

}  // namespace reprise::kernels
