#pragma once

#include <memory>

#include "engine/engine.h"
#include "engine/options.h"
#include "model/model.h"

namespace reprise::engine {

/// An engine for the multi-token prediction (MTP) head in `model`, which must outlive it. That is the model
/// of the engine `target`, or a file with a head for it. Of `options`, it uses the threads, KV types and
/// RoPE.
///
/// The head's cell for a token holds the KV that it computed from that token and the hidden state of the
/// token before. It also holds the token's own hidden state, so a sequence can resume from any cached token.
///
/// Throws an `unsupported` Error that says why there can be no MTP drafts, or an `invalid` one for the head
/// of another model.
std::unique_ptr<Engine> make_mtp_engine(const model::Model& model, const EngineTraits& target,
                                        EngineOptions options);

}  // namespace reprise::engine
