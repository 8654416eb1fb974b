#pragma once

#include <memory>
#include <span>

#include "engine/sampling.h"

namespace reprise::engine {

/// The library's samplers, in `llama-server`'s order. `end_tokens` are those that end generation.
std::unique_ptr<Sampler> make_sampler_chain(const Sampling& sampling, std::span<const Token> end_tokens);

}  // namespace reprise::engine
