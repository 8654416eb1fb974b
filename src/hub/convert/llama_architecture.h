#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "hub/convert/plan.h"
#include "hub/json.h"

namespace reprise::hub {

/// The config.json of a Llama model. Absent fields have the defaults of transformers.
struct LlamaConfig {
    uint32_t layers, embedding, feed_forward, heads, kv_heads, head_size, vocabulary, context;
    float norm_epsilon;
    bool has_attention_bias, has_feed_forward_bias, ties_embeddings;

    float rope_base;
    float rope_linear_factor = 1;
    std::vector<float> rope_divisors;  ///< One for each frequency, or none.

    /// Throws for another architecture, and for any setting that the imported model would not reproduce.
    static LlamaConfig parse(const JsonField& config);

    /// The same for the language model inside a vision model, whose `architectures` mean nothing.
    static LlamaConfig parse_text_config(const JsonField& config);
};

/// See Architecture::plan.
GgufPlan plan_llama(const LlamaConfig& config, StoredTensors stored, const Quantization& quantization,
                    std::string_view origin);

}  // namespace reprise::hub
