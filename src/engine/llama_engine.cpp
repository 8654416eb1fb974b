#include "engine/llama_engine.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/log.h"
#include "base/os/mapped_memory.h"
#include "engine/engines.h"
#include "model/llama/architectures.h"
#include "model/llama/assumptions.h"
#include "model/rope.h"

namespace reprise::engine {

llama_context_params layout_parameters(const EngineOptions& options, StreamLayout layout) {
    llama_context_params params = LlamaContext::parameters(options);
    params.n_batch = params.n_ubatch =
        std::max(params.n_ubatch, static_cast<uint32_t>(options.prefix_grid.value_or(0)));
    params.kv_unified = false;
    params.n_seq_max = static_cast<uint32_t>(layout.streams);
    params.n_ctx = static_cast<uint32_t>(layout.streams * layout.cells);
    params.swa_full = options.full_window_cache;
    if (options.flash_attention) {
        params.flash_attn_type =
            *options.flash_attention ? LLAMA_FLASH_ATTN_TYPE_ENABLED : LLAMA_FLASH_ATTN_TYPE_DISABLED;
    }
    return params;
}

llama_context_params LlamaEngine::stream_parameters(const EngineOptions& options, StreamLayout layout) const {
    llama_context_params params = layout_parameters(options, layout);
    cpu_share_.adjust(params);
    return params;
}

LlamaEngine::LlamaEngine(const model::Model& model, const EngineOptions& options)
    : ContextEngine(model, options, "library"), cpu_share_(model, options) {
    model.watch_files();
    mutable_traits().build += fmt::format(" on={}{}", model.placement(), cpu_share_.identity());
    mutable_traits().settings += model::long_rope_identity(
        model::long_rope_factors(model, round_up(options.context, model::kCellPadding)));
}

void LlamaEngine::run(LlamaContext& context, std::span<const LlamaContext::Input> inputs) {
    cpu_share_.run([&] { context.decode(inputs); });
}

LlamaContext::Input LlamaEngine::prepare(DecodeInput input) {
    input.wants_logits = true;
    return prepare_decode(input);
}

DecodeOutput LlamaEngine::finish(DecodeInput input) {
    const bool wants_logits = std::exchange(input.wants_logits, true);
    const DecodeOutput output = finish_decode(input);
    if (!output.is_finite) throw Error(ErrorKind::internal, kNotFinite);
    return wants_logits ? output : DecodeOutput();
}

std::unique_ptr<Engine> make_llama_engine(const model::Model& model, const EngineOptions& options) {
    if (!options.whole_sequence_records && !model::needs_separate_streams(model)) {
        if (std::unique_ptr<Engine> engine = make_stream_engine(model, options)) return engine;
    }
    log::info("this model's state is cached whole, which reuses less and takes more room");
    return make_whole_state_engine(model, options);
}

}  // namespace reprise::engine
