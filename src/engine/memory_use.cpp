#include "engine/memory_use.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "base/os/mapped_memory.h"
#include "engine/embedding/embedder.h"
#include "engine/llama_engine.h"
#include "model/llama/architectures.h"
#include "model/llama/assumptions.h"
#include "model/llama/mtp.h"

namespace reprise::engine {
namespace {

/// What decides the size of the largest context that an Embedder makes.
llama_context_params embedder_parameters(const model::Model& model, const EngineOptions& options) {
    const size_t longest =
        options.rope.is_scaled() ? options.context : std::min(options.context, model.trained_context());
    llama_context_params parameters = layout_parameters(
        options, {.cells = std::bit_ceil(std::max({longest, options.batch, model::kCellPadding}))});
    parameters.embeddings = true;
    parameters.pooling_type = LLAMA_POOLING_TYPE_NONE;
    parameters.type_k = parameters.type_v = GGML_TYPE_F16;
    parameters.swa_full = true;
    if (!generates_text(model)) parameters.n_batch = parameters.n_ubatch = parameters.n_ctx;
    return parameters;
}

}  // namespace

model::DeviceBytes measure_memory(const model::Model& model, const model::DryRun& run,
                                  const EngineOptions& options, bool embeds) {
    model::DeviceBytes use;
    model::DeviceBytes weights;
    const auto measure = [&](llama_context_params parameters) {
        parameters.n_batch = std::max(parameters.n_batch, parameters.n_seq_max);  // As LlamaContext does.
        model::DryRun::Measurement measured = run.measure(parameters);
        weights = std::move(measured.weights);
        return std::move(measured.context);
    };
    if (generates_text(model) && !model::is_only_mtp_head(model)) {
        // The engine divides its cells anew as requests come. One stream has the largest attention mask, and
        // one for each slot has the most window rings and recurrent state.
        const size_t cells = model::needs_separate_streams(model) ? options.context
                                                                  : divide_up(options.context, options.slots);
        const StreamLayout one{.streams = 1, .cells = round_up(options.context, model::kCellPadding)};
        const StreamLayout many{.streams = options.slots, .cells = round_up(cells, model::kCellPadding)};
        use = measure(layout_parameters(options, one));
        for (const auto& [device, bytes] : measure(layout_parameters(options, many)))
            use[device] = std::max(use[device], bytes);
    }
    if (embeds) {
        for (const auto& [device, bytes] : measure(embedder_parameters(model, options))) use[device] += bytes;
    }
    weights.erase(nullptr);
    for (const auto& [device, bytes] : weights) use[device] += bytes;
    return use;
}

}  // namespace reprise::engine
