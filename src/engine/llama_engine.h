#pragma once

#include <memory>
#include <span>
#include <vector>

#include "engine/context_engine.h"
#include "engine/cpu_share.h"
#include "engine/streams.h"

namespace reprise::engine {

/// The parameters that decide the size of the llama.cpp engine's context, when its KV cache has this layout.
llama_context_params layout_parameters(const EngineOptions& options, StreamLayout layout);

/// The llama.cpp engine: llama.cpp runs the graph, and holds the running sequences' state. Its subclasses
/// differ in how they cache that state.
class LlamaEngine : public ContextEngine {
protected:
    LlamaEngine(const model::Model& model, const EngineOptions& options);

    /// The parameters of a context whose KV cache has this layout.
    [[nodiscard]] llama_context_params stream_parameters(const EngineOptions& options,
                                                         StreamLayout layout) const;

    /// Runs one batch of `context`.
    void run(LlamaContext& context, std::span<const LlamaContext::Input> inputs);

    /// As the base's, but every input gets logits: they are the only way to notice non-finite state, and a
    /// chunk then makes the same call whether or not it ends its prompt. The second throws if they are not
    /// finite.
    LlamaContext::Input prepare(DecodeInput input);
    DecodeOutput finish(DecodeInput input);

private:
    CpuShare cpu_share_;
};

/// Caches state in pages, and gives each sequence a stream of its own. Returns null if llama.cpp's state has
/// a layout that is not understood.
std::unique_ptr<Engine> make_stream_engine(const model::Model& model, const EngineOptions& options);

/// Caches a sequence's state whole, and assumes nothing about its layout.
std::unique_ptr<Engine> make_whole_state_engine(const model::Model& model, const EngineOptions& options);

}  // namespace reprise::engine
