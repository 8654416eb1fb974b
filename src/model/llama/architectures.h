#pragma once

#include <cstddef>
#include <string_view>

#include "model/llama/state_codec.h"

// How llama.cpp treats each kind of model, where its API does not say.
namespace reprise::model {

class Model;

/// Whether our tests generate text with this architecture, as `general.architecture` names it.
bool is_tested_architecture(std::string_view name);

/// Whether the model's file asks for causal attention.
bool has_causal_attention(const Model& model);

/// Whether it generates token by token. False for encoders and diffusion models.
bool is_autoregressive(const Model& model);

/// Whether any layer is recurrent, as in Mamba and in hybrid models.
bool has_recurrent_layers(const Model& model);

/// Whether its file describes an indexer, which picks the tokens that attention reads.
bool has_sparse_attention(const Model& model);

/// Whether each sequence needs a KV cache of its own. In a shared one, llama.cpp would run the model's sparse
/// attention as dense.
bool needs_separate_streams(const Model& model);

/// Whether positions come from a learned table, which has no rows past the trained context.
bool has_position_table(const Model& model);

/// Whether it has the classification head that reranking needs.
bool has_classifier(const Model& model);

/// Whether llama.cpp adds the embedding of token type 0 to every token, even in a pair's second text.
bool ignores_token_types(const Model& model);

/// Whether several texts can be embedded in one micro-batch, with results that do not depend on each other.
bool can_batch_embeddings(const Model& model);

/// The consecutive tokens of one sequence in a batch.
struct BatchEntry {
    size_t sequence = 0;
    size_t tokens = 0;
};

/// Whether llama.cpp keeps `next`, which follows `entry` in a batch, in the same micro-batch.
bool share_micro_batch(const Model& model, BatchEntry entry, BatchEntry next);

/// The optional parts that the model's saved state has.
StateCodec::Hints state_hints(const Model& model);

}  // namespace reprise::model
