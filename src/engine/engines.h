#pragma once

#include <memory>

#include "engine/engine.h"
#include "model/model.h"
#include "engine/options.h"

namespace reprise::engine {

/// Chooses an engine for `model`, which must outlive it, and logs which and why.
/// Throws Error if the model cannot run with these options.
std::unique_ptr<Engine> make_engine(const Model& model, Options options);

// These take options whose defaults make_engine has filled in.

/// The library describes the model and we run it. Throws an `unsupported` Error if we cannot.
std::unique_ptr<Engine> make_exact_engine(const Model& model, const Options& options);

/// The library runs the model, and its state is copied to and from pages.
std::unique_ptr<Engine> make_library_engine(const Model& model, const Options& options);

}  // namespace reprise::engine
