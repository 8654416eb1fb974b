#pragma once

#include <llama-cpp.h>

#include <cstddef>
#include <cstdint>
#include <shared_mutex>
#include <span>
#include <vector>

#include "engine/engine.h"
#include "engine/options.h"
#include "kv/kv_pool.h"
#include "model/model.h"

namespace reprise::engine {

/// Owns a llama_context for generation.
class LlamaContext {
public:
    /// The parameters that both engines use.
    static llama_context_params parameters(const EngineOptions& options);

    LlamaContext(const model::Model& model, llama_context_params parameters);

    struct Input {
        size_t sequence;
        size_t position;
        TokenSpan tokens;
        std::vector<float>* logits = nullptr;  ///< Receives the last tokens' logits, unless null.
        size_t outputs = 1;                    ///< How many tokens get logits.
        ImageRows image;

        /// The M-RoPE positions of an image's rows, from model::image_positions().
        std::vector<llama_pos> image_positions;

        /// In an MTP context, the hidden state of the token before each token.
        std::span<const float> hidden_states;
    };

    /// Decodes the text inputs as one batch, and then each image as its own.
    void decode(std::span<const Input> inputs);

    /// Removes positions from `begin` to before `end`; by default, the whole sequence.
    void remove(size_t sequence, llama_pos begin = -1, llama_pos end = -1);

    /// The first position that a sequence with any tokens still has in all layers.
    [[nodiscard]] size_t first_position(size_t sequence) const;

    /// Removes every sequence, and zeroes the memory: a NaN would outlive its sequence.
    void wipe();

    enum class Part : uint8_t { all = 0, windows_and_recurrent = LLAMA_STATE_SEQ_FLAGS_PARTIAL_ONLY };
    [[nodiscard]] kv::Bytes save(size_t sequence, Part part) const;
    void load(size_t sequence, Part part, std::span<const std::byte> state);

    [[nodiscard]] llama_context* handle() const { return context_.get(); }
    [[nodiscard]] size_t batch_limit() const { return llama_n_ubatch(context_.get()); }

private:
    void decode_together(std::span<const Input> inputs);

    [[nodiscard]] llama_memory_t memory() const { return llama_get_memory(context_.get()); }

    std::shared_mutex& adapter_mutex_;
    llama_context_ptr context_;
    size_t vocabulary_;
};

}  // namespace reprise::engine
