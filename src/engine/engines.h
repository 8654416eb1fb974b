#pragma once

#include <filesystem>
#include <memory>

#include "engine/engine.h"
#include "engine/options.h"
#include "model/model.h"

namespace reprise::engine {

/// Chooses an engine for `model`, which must outlive it, and logs which and why.
/// Throws Error if the model cannot run with these options.
///
/// On an untested architecture or build of llama.cpp, an engine must first pass a self-check (self_check.h).
/// The results are remembered in the folder `checks`, unless that is empty.
std::unique_ptr<Engine> make_engine(const model::Model& model, EngineOptions options,
                                    const std::filesystem::path& checks = {});

// These take options whose defaults make_engine has filled in.

/// The exact engine: llama.cpp builds the graph, and our kernels compute it on a paged KV cache.
/// Throws an `unsupported` Error for a model that it cannot run.
std::unique_ptr<Engine> make_exact_engine(const model::Model& model, const EngineOptions& options);

/// The llama.cpp engine: llama.cpp computes, and its state is copied to and from pages.
std::unique_ptr<Engine> make_llama_engine(const model::Model& model, const EngineOptions& options);

}  // namespace reprise::engine
