#pragma once

#include <cstddef>
#include <memory>

#include "sampling/params.h"
#include "model/vocabulary/vocabulary.h"

namespace reprise::engine {

/// Samples as `llama-server` does, for sequences of up to `context` tokens. `vocabulary` must outlive the
/// result. Any thread may call. Throws an Error for a bad grammar, or a bias for a token that does not exist.
std::unique_ptr<Sampler> make_sampler_chain(const Sampling& sampling, const Vocabulary& vocabulary,
                                            size_t context);

}  // namespace reprise::engine
