#pragma once

#include <llama-cpp.h>

#include <cstddef>
#include <vector>

#include "model/vocabulary/vocabulary.h"
#include "sampling/params.h"

namespace reprise::sampling {

/// llama.cpp's samplers for the stages that have an effect, in order. None looks back more than `context`
/// tokens.
std::vector<llama_sampler_ptr> make_stages(const SamplingParams& sampling,
                                           const model::Vocabulary& vocabulary, size_t context);

/// llama.cpp's sampler that draws a token from what the stages leave.
llama_sampler_ptr make_draw(const SamplingParams& sampling, const model::Vocabulary& vocabulary);

}  // namespace reprise::sampling
