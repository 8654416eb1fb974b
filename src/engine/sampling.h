#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "core/token.h"

namespace reprise::engine {

/// How a token is chosen from logits. The defaults are `llama-server`'s.
struct Sampling {
    float temperature = 0.8F;  ///< Zero or less takes the likeliest token.
    int32_t top_k = 40;        ///< Zero or less is off.
    float top_p = 0.95F;
    float min_p = 0.05F;
    std::optional<uint32_t> seed;  ///< Random if absent.
    bool ignore_eos = false;       ///< Never choose a token that ends generation.
};

/// Chooses one sequence's tokens. With a seed, the same logits give the same choices.
class Sampler {
public:
    virtual ~Sampler() = default;
    virtual Token sample(std::span<const float> logits) = 0;
};

}  // namespace reprise::engine
