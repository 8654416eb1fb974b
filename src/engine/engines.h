#pragma once

#include <memory>

#include "engine/engine.h"
#include "engine/options.h"
#include "model/model.h"

namespace reprise::engine {

/// Chooses an engine for `model`, which must outlive it, and logs which and why.
/// Throws Error if the model cannot run with these options.
std::unique_ptr<Engine> make_engine(const model::Model& model, EngineOptions options);

// These take options whose defaults make_engine has filled in.

/// llama.cpp describes the model and we run it. Throws an `unsupported` Error if we cannot.
std::unique_ptr<Engine> make_exact_engine(const model::Model& model, const EngineOptions& options);

/// llama.cpp runs the model, and its state is copied to and from pages.
std::unique_ptr<Engine> make_llama_engine(const model::Model& model, const EngineOptions& options);

}  // namespace reprise::engine
