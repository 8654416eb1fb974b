#include "engine/embedding/embedding_context.h"

#include <fmt/format.h>

#include <vector>

#include "base/error.h"
#include "base/os/mapped_memory.h"
#include "model/llama/backend.h"
#include "model/llama/image_positions.h"

namespace reprise::engine {

EmbeddingContext::EmbeddingContext(const model::Model& model, const llama_context_params& parameters)
    : adapter_mutex_(model.adapter_mutex()),
      encodes_(llama_model_has_encoder(model.handle())),
      vocabulary_(model.is_on_device() ? 0 : model.vocabulary().size()) {
    const std::shared_lock lock(adapter_mutex_);
    model::take_llama_error();
    context_.reset(llama_init_from_model(model.handle(), parameters));
    if (!context_) {
        throw Error(
            ErrorKind::invalid,
            fmt::format("cannot set the model up to embed {} tokens: {}; use shorter inputs or a smaller -ub",
                        parameters.n_ctx, model::take_llama_error()));
    }
}

void EmbeddingContext::decode(std::span<const Chunk> chunks, const PairInputs* pairs) {
    Tokens tokens;
    std::vector<float> rows;
    std::vector<llama_pos> positions;
    std::vector<llama_seq_id> sequences;
    std::vector<llama_seq_id*> sequence_lists;
    sequences.reserve(chunks.size());
    for (const Chunk& chunk : chunks) {
        const EmbeddingInput* input = chunk.input;
        for (size_t i = chunk.first; i < chunk.first + chunk.count; ++i) {
            tokens.push_back(input->tokens[i]);
            positions.push_back(static_cast<llama_pos>(chunk.positions ? chunk.positions->at(i).time : i));
            if (pairs != nullptr)
                pairs->append(tokens.back(), i + input->second_part >= input->tokens.size(), rows);
        }
        sequence_lists.resize(tokens.size(),
                              &sequences.emplace_back(static_cast<llama_seq_id>(sequences.size())));
    }
    const Chunk& front = chunks.front();
    if (!front.image_rows.empty()) {
        rows.assign_range(front.image_rows);
        positions = model::image_positions(*front.positions, front.first, front.count);
    }
    std::vector<int32_t> list_sizes(tokens.size(), 1);
    std::vector<int8_t> wanted(tokens.size(), 1);
    const llama_batch batch{.n_tokens = static_cast<int32_t>(tokens.size()),
                            .token = rows.empty() ? tokens.data() : nullptr,
                            .embd = rows.empty() ? nullptr : rows.data(),
                            .pos = positions.data(),
                            .n_seq_id = list_sizes.data(),
                            .seq_id = sequence_lists.data(),
                            .logits = wanted.data()};
    model::take_llama_error();
    if (front.is_non_causal) llama_set_causal_attn(context_.get(), false);
    const std::shared_lock lock(adapter_mutex_);
    const int32_t status =
        encodes_ || !has_memory() ? llama_encode(context_.get(), batch) : llama_decode(context_.get(), batch);
    if (front.is_non_causal) llama_set_causal_attn(context_.get(), true);
    if (status != 0) {
        throw Error(ErrorKind::internal, fmt::format("the model could not be run (status {}) {}", status,
                                                     model::take_llama_error()));
    }
    llama_synchronize(context_.get());
    // Whenever a batch is the largest so far, llama.cpp zeroes room for the logits of all its tokens. An
    // encoder has no logits, so release that memory.
    if (!has_memory() && tokens.size() > largest_batch_) {
        largest_batch_ = tokens.size();
        release_memory(
            std::as_bytes(std::span(llama_get_logits(context_.get()), largest_batch_ * vocabulary_)));
    }
}

const float* EmbeddingContext::state(size_t row) const {
    return llama_get_embeddings_ith(context_.get(), static_cast<int32_t>(row));
}

const float* EmbeddingContext::scores(size_t sequence) const {
    return llama_get_embeddings_seq(context_.get(), static_cast<llama_seq_id>(sequence));
}

void EmbeddingContext::clear(bool wipe) {
    if (has_memory()) llama_memory_clear(llama_get_memory(context_.get()), wipe);
}

}  // namespace reprise::engine
