#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "engine/llama_context.h"
#include "executor/executor.h"
#include "executor/graph_probe.h"

namespace reprise::engine {

/// A llama.cpp context whose graphs run on our executor, with our pages as their KV cache. Call probe() and
/// then start(), before any decode().
class PagedContext {
public:
    /// Sees each node of each graph before the executor does. It may mark the node as skipped.
    using Observer = std::function<void(ggml_tensor&)>;

    /// `model` must outlive this.
    PagedContext(const model::Model& model, const EngineOptions& options, llama_context_type type,
                 Observer observer);
    PagedContext(const PagedContext&) = delete;
    PagedContext& operator=(const PagedContext&) = delete;
    ~PagedContext() = default;

    /// Makes the dry runs that GraphProbe needs, and throws what that throws. Leaves sequence 0 with one
    /// token, as a running sequence has. An MTP context needs the `hidden_size` of its inputs.
    executor::KvMap probe(size_t hidden_size = 0);

    /// See the constructor of Executor.
    void start(executor::KvMap map, std::vector<float> rope_factors);

    /// Runs one micro-batch, which continues the tables in `rows`. Returns the indexes of the inputs that
    /// wrote non-finite KV.
    std::vector<size_t> decode(std::span<const LlamaContext::Input> inputs,
                               std::span<const executor::Executor::Rows> rows);

    [[nodiscard]] LlamaContext& llama() { return context_; }
    [[nodiscard]] const executor::Executor& executor() const { return *executor_; }

private:
    llama_context_params parameters(const EngineOptions& options, llama_context_type type);

    const model::Model& model_;
    size_t threads_;
    Observer observer_;
    executor::GraphProbe probe_;
    std::unique_ptr<executor::Executor> executor_;  ///< Null until start().
    LlamaContext context_;
};

}  // namespace reprise::engine
