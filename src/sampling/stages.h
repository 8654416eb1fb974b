#pragma once

#include <llama-cpp.h>

#include <cstddef>
#include <vector>

#include "sampling/params.h"
#include "model/vocabulary/vocabulary.h"

namespace reprise::engine {

/// The library's samplers for the stages that have an effect, in order. None looks back more than `context`
/// tokens.
std::vector<llama_sampler_ptr> make_stages(const Sampling& sampling, const Vocabulary& vocabulary,
                                           size_t context);

/// The library's sampler that draws a token from what the stages leave.
llama_sampler_ptr make_draw(const Sampling& sampling, const Vocabulary& vocabulary);

}  // namespace reprise::engine
