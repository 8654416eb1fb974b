#pragma once

#include <cstddef>
#include <memory>

#include "model/vocabulary/vocabulary.h"
#include "sampling/params.h"

namespace reprise::sampling {

/// Samples as `llama-server` does, for sequences of up to `context` tokens. `vocabulary` must outlive the
/// result. Any thread may call. Throws an Error for a bad grammar, or a bias for a token that does not exist.
std::unique_ptr<Sampler> make_sampler_chain(const SamplingParams& sampling,
                                            const model::Vocabulary& vocabulary, size_t context);

}  // namespace reprise::sampling
