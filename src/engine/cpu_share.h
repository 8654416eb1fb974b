#pragma once

#include <functional>
#include <memory>
#include <string>

#include "engine/options.h"
#include "model/model.h"

struct llama_context_params;  // NOLINT(readability-identifier-naming)

namespace reprise::executor {
class Executor;
}

namespace reprise::engine {

/// Runs on our kernels what llama.cpp leaves to the CPU: the layers, experts or attention that are not on a
/// GPU. The KV cache stays llama.cpp's, and the same call gives the same bits on any number of threads.
///
/// Where is_needed() is false it changes nothing, so an engine can use it all the same. It serves one
/// llama_context at a time, and any number of them in turn. One thread at a time may call it.
class CpuShare {
public:
    /// False for a model that is wholly on GPUs, and with `--kernels library`.
    [[nodiscard]] static bool is_needed(const model::Model& model, const EngineOptions& options);

    /// `model` must outlive this. `options` must have the defaults that make_engine fills in.
    CpuShare(const model::Model& model, const EngineOptions& options);
    CpuShare(const CpuShare&) = delete;
    CpuShare& operator=(const CpuShare&) = delete;
    ~CpuShare();

    /// Sets a context's threads, op offload and `cb_eval`. A callback that wraps ours must pass it every
    /// node, after its own look at the node, and return false.
    void adjust(llama_context_params& parameters) const;

    /// Calls `compute`, in which the context may run any number of graphs, as Model::read_mapped does. It
    /// must run none outside of this call. The first call packs the weights.
    void run(const std::function<void()>& compute);

    /// For EngineTraits::build: all that it adds to what decides the bits.
    [[nodiscard]] std::string identity() const;

private:
    const model::Model& model_;
    std::unique_ptr<executor::Executor> executor_;  ///< Null unless it is needed.
    bool offloads_operations_ = false;
};

/// A line for the log, where CpuShare::is_needed().
std::string describe_cpu_share(const model::Model& model, const EngineOptions& options);

}  // namespace reprise::engine
