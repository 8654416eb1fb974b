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

/// A context of llama.cpp that gives the states of tokens, or the scores of sequences.
class EmbeddingContext {
public:
    EmbeddingContext(const model::Model& model, const llama_context_params& parameters);

    /// Tokens of a passage.
    struct Piece {
        const EmbeddingInput* passage;
        size_t first;
        size_t count;
        const kv::Positions* positions = nullptr;  ///< If they may differ from the indexes.

        // If the tokens are of an image. Such a piece goes alone.
        std::span<const float> image_rows;
        bool is_joint = false;
    };

    /// Computes `pieces` as one micro-batch, each as the sequence of its index. `pairs`, if any, gives the
    /// model its input in place of token ids.
    void decode(std::span<const Piece> pieces, const PairInputs* pairs);

    // These two are of the last decode.
    [[nodiscard]] const float* state(size_t row) const;
    [[nodiscard]] const float* scores(size_t sequence) const;

    /// Removes every sequence. If one was not finite, `wipe` too: a NaN would outlive it.
    void clear(bool wipe);

    /// Whether tokens see those of earlier decodes.
    [[nodiscard]] bool has_memory() const { return llama_get_memory(context_.get()) != nullptr; }

    [[nodiscard]] llama_context* handle() const { return context_.get(); }

    /// The tokens of all sequences together.
    [[nodiscard]] size_t capacity() const { return llama_n_ctx(context_.get()); }

private:
    std::shared_mutex& adapter_mutex_;
    llama_context_ptr context_;
    bool encodes_;
    size_t vocabulary_;  ///< Zero on a GPU, whose driver owns the memory of the logits.
    size_t largest_batch_ = 0;
};

}  // namespace reprise::engine
