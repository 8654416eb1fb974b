#pragma once

#include <cstdint>
#include <optional>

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

}  // namespace reprise::engine
