#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <string_view>

#include "app/check/report.h"
#include "app/check/scratch_store.h"
#include "app/loaded_model.h"
#include "app/model_options.h"

// `reprise check`: whether the engine's promises hold for one model on this machine, and how fast it runs.
// The trials are requests to the same scheduler, cache and engine that a server has.
namespace reprise::check {

/// How a check reports to its caller, on the caller's thread. All are required.
struct Observer {
    /// Polled many times a second, except during a load. Returning false ends the check with an Error.
    std::function<bool()> still_wanted;

    /// Called before each load, which cannot be interrupted. Its result is destroyed when that has ended.
    std::function<std::shared_ptr<void>(bool is_first)> guard_load;

    /// Called after the first load.
    std::function<void(const app::LoadedModel&)> on_loaded;

    /// Called as each step begins, with how many of them are done.
    std::function<void(std::string_view step, size_t done, size_t total)> on_step;
};

/// Loads the model as a server with `options` would, but on `store` and without a remote, and tries it. Of
/// the store in `options`, it only reads which model ran last. A broken promise is a failed trial in the
/// report. Throws Error if the model cannot be loaded, or cannot answer at all.
Report check_model(app::ModelOptions options, const ScratchStore& store, const Observer& observer);

}  // namespace reprise::check
