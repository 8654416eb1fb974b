#pragma once

#include <llama-cpp.h>

#include <cstddef>
#include <optional>
#include <shared_mutex>
#include <span>

#include "engine/embedding/embedder.h"
#include "engine/embedding/rerank_input.h"
#include "kv/positions.h"
#include "model/model.h"

namespace reprise::engine {

/// Owns a llama_context that outputs the hidden states of tokens, or the reranking scores of sequences.
class EmbeddingContext {
public:
    EmbeddingContext(const model::Model& model, const llama_context_params& parameters);

    /// A range of one input's tokens.
    struct Chunk {
        const EmbeddingInput* input;
        size_t first;
        size_t count;
        const kv::Positions* positions = nullptr;  ///< Null if positions equal token indexes.

        // Set if the tokens stand for an image. Such a chunk must be alone in its batch.
        std::span<const float> image_rows;
        bool is_non_causal = false;
    };

    /// Computes `chunks` as one micro-batch, with their indexes as sequence ids. `pairs`, if not null,
    /// supplies input embeddings in place of token ids.
    void decode(std::span<const Chunk> chunks, const PairInputs* pairs);

    // Results of the last decode.
    [[nodiscard]] const float* state(size_t row) const;
    [[nodiscard]] const float* scores(size_t sequence) const;

    /// Removes every sequence. Pass `wipe` to zero the memory after a non-finite result, as a NaN outlives
    /// its sequence.
    void clear(bool wipe);

    /// Whether it has a KV cache or recurrent state, so that tokens see those of earlier decodes.
    [[nodiscard]] bool has_memory() const { return llama_get_memory(context_.get()) != nullptr; }

    [[nodiscard]] llama_context* handle() const { return context_.get(); }

    /// The most tokens of all sequences together.
    [[nodiscard]] size_t capacity() const { return llama_n_ctx(context_.get()); }

private:
    std::shared_mutex& adapter_mutex_;
    llama_context_ptr context_;
    bool encodes_;
    size_t vocabulary_;  ///< Zero on a GPU, whose driver owns the memory of the logits.
    size_t largest_batch_ = 0;
};

}  // namespace reprise::engine
