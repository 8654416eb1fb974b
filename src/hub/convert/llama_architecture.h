#pragma once

#include <cstdint>
#include <vector>

#include "hub/json.h"

namespace reprise::hub {

/// What config.json says about a model of the Llama architecture. Absent fields mean what they do to
/// transformers.
struct LlamaConfig {
    uint32_t layers, embedding, feed_forward, heads, kv_heads, head_size, vocabulary, context;
    float norm_epsilon;
    bool has_attention_bias, has_feed_forward_bias, ties_embeddings;

    float rope_base;
    float rope_linear_factor = 1;
    std::vector<float> rope_divisors;  ///< One for each frequency, or none.

    /// Refuses another architecture, and any setting that would make this one compute something else.
    static LlamaConfig parse(const JsonField& config);
};

}  // namespace reprise::hub
