#pragma once

#include <cstdint>
#include <string>

#include "engine/engine.h"
#include "engine/options.h"
#include "model/model.h"

// Short checks that an engine is right about a model, for builds of llama.cpp and architectures that no test
// has run. They read at most a few dozen tokens, so they do not reach past a sliding window.
//
// On the CPU a check runs in a copy of the process, so a crash only fails it.
namespace reprise::engine {

struct CheckResult {
    enum class Status : uint8_t {
        passed,
        failed,
        skipped,      ///< The model does not run with these options, for a reason that starting it will give.
        interrupted,  ///< It was killed, or took too long. That says nothing about the engine.
    };

    Status status = Status::skipped;
    std::string details;  ///< What was measured, or what went wrong.

    [[nodiscard]] bool allows_use() const { return status == Status::passed || status == Status::skipped; }
};

/// Compares the exact engine's logits with llama.cpp's, and those from a cached prefix with cold ones. It
/// makes an engine of its own. `options` must have the defaults that make_engine fills in. Nothing else may
/// be running the model.
CheckResult check_exact_engine(const model::Model& model, EngineOptions options);

/// Compares the logits with a CpuShare and without one. The same holds for its arguments.
CheckResult check_cpu_share(const model::Model& model, EngineOptions options);

/// Compares logits from a cached prefix with cold ones. `engine` must run `model`, and have no open slot.
CheckResult check_cached_state(const model::Model& model, Engine& engine);

}  // namespace reprise::engine
