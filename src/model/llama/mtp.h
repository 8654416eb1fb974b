#pragma once

struct ggml_tensor;  // NOLINT(readability-identifier-naming)

// How llama.cpp stores and runs multi-token prediction (MTP) heads, where its API does not say.
//
// A head is a decoder layer after the model's last. It reads a token together with the model's hidden state
// for the token before, and predicts the token after.
namespace reprise::model {

class Model;

/// Whether the model's file has the weights of a head. Converters often drop them, but keep the metadata.
bool has_mtp_head(const Model& model);

/// Whether the file has a head, and none of the layers of the model that it belongs to.
bool is_only_mtp_head(const Model& model);

/// False if llama.cpp would abort on the number of heads. Of several, its public API runs only the first.
bool accepts_mtp_layers(const Model& model);

/// Whether the node reads the hidden states of a batch. If none does, the graph is not a head's: llama.cpp
/// builds the ordinary graph for an architecture whose head it does not know.
bool reads_hidden_states(const ggml_tensor& node);

/// Whether the node is the hidden state that a graph passes to a head.
bool is_hidden_state(const ggml_tensor& node);

/// Whether the model's last layer computes only the tokens that get logits. Its hidden state is then not
/// is_hidden_state(), but is_final_norm().
bool crops_hidden_states(const Model& model);
bool is_final_norm(const ggml_tensor& node);

}  // namespace reprise::model
