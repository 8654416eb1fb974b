#include "model/llama/architectures.h"

#include <llama.h>

#include "model/model.h"
#include "model/stored_matrix.h"

namespace reprise::model {

bool has_causal_attention(const Model& model) {
    return model.metadata(model.architecture() + ".attention.causal") != "false";
}

bool is_autoregressive(const Model& model) {
    // These two are encoders even if their files do not say so.
    if (model.architecture() == "gemma-embedding" || model.architecture() == "llama-embed") return false;
    return has_causal_attention(model) && !llama_model_has_encoder(model.handle()) &&
           !llama_model_is_diffusion(model.handle());
}

bool has_recurrent_layers(const Model& model) {
    return llama_model_is_recurrent(model.handle()) || llama_model_is_hybrid(model.handle());
}

bool has_position_table(const Model& model) {
    return model.architecture() == "bert" || llama_model_rope_type(model.handle()) == LLAMA_ROPE_TYPE_NONE;
}

bool has_classifier(const Model& model) {
    return StoredMatrix::find(model, "cls.output.weight") || StoredMatrix::find(model, "cls.weight");
}

bool ignores_token_types(const Model& model) {
    return model.architecture() == "bert";
}

bool can_batch_embeddings(const Model& model) {
    // llama.cpp splits a recurrent model's batch by sequence, and T5's attention sums over the whole batch.
    return !has_recurrent_layers(model) && !llama_model_has_encoder(model.handle());
}

bool share_micro_batch(const Model& model, BatchEntry entry, BatchEntry next) {
    // Recurrent layers need entries of equal length. A purely recurrent model also needs adjacent sequences.
    if (has_recurrent_layers(model) && entry.tokens != next.tokens) return false;
    return !llama_model_is_recurrent(model.handle()) || next.sequence == entry.sequence + 1;
}

StateCodec::Hints state_hints(const Model& model) {
    const llama_rope_type rope = llama_model_rope_type(model.handle());
    return {
        .has_recurrent_state = has_recurrent_layers(model),
        .has_values = model.metadata(model.architecture() + ".attention.key_length_mla").value_or("0") == "0",
        .has_image_positions = rope == LLAMA_ROPE_TYPE_MROPE || rope == LLAMA_ROPE_TYPE_IMROPE};
}

}  // namespace reprise::model
