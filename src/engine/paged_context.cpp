#include "engine/paged_context.h"

#include <algorithm>
#include <utility>

#include "base/os/mapped_memory.h"
#include "model/llama/assumptions.h"
#include "model/llama/graph_conventions.h"

namespace reprise::engine {
namespace {

/// The cells of llama.cpp's cache that stay in use between batches. probe() needs two.
size_t kept_cells(const EngineOptions& options) {
    return std::max<size_t>(options.slots, 2);
}

}  // namespace

PagedContext::PagedContext(const model::Model& model, const EngineOptions& options, llama_context_type type,
                           Observer observer)
    : model_(model),
      threads_(options.threads),
      observer_(std::move(observer)),
      probe_(model::graph_conventions()),
      context_(model, parameters(options, type)) {}

llama_context_params PagedContext::parameters(const EngineOptions& options, llama_context_type type) {
    // llama.cpp's cache holds only one batch and each sequence's last position.
    const size_t cells = round_up(kept_cells(options) + std::max(options.batch, options.max_non_causal_rows),
                                  model::kCellPadding);
    llama_context_params params = LlamaContext::parameters(options);
    params.ctx_type = type;
    params.n_ctx = static_cast<uint32_t>(cells);
    params.n_seq_max = static_cast<uint32_t>(options.slots);
    params.n_threads = params.n_threads_batch = 1;
    params.flash_attn_type = LLAMA_FLASH_ATTN_TYPE_ENABLED;
    params.swa_full = true;
    params.cb_eval_user_data = this;
    params.cb_eval = [](ggml_tensor* node, bool /*asking*/, void* data) {
        auto& self = *static_cast<PagedContext*>(data);
        self.observer_(*node);
        self.executor_ ? self.executor_->visit(*node) : self.probe_.visit(*node);
        return false;  // True would make llama.cpp compute this node before it shows the next.
    };
    return params;
}

executor::KvMap PagedContext::probe(size_t hidden_size) {
    const auto window = static_cast<size_t>(llama_model_n_swa(model_.handle()));
    const Tokens zeros(context_.batch_limit());
    for (size_t position = 0; position <= window;) {
        const size_t count = std::clamp<size_t>(window - position, 1, zeros.size());
        const std::vector<float> hidden_states(count * hidden_size);
        std::vector<float> logits;
        context_.decode({{{.sequence = 0,
                           .position = position,
                           .tokens = TokenSpan(zeros).first(count),
                           .logits = position == window ? &logits : nullptr,
                           .hidden_states = hidden_states}}});
        probe_.end_run();
        position += count;
        if (position > 2) context_.remove(0, 1, static_cast<llama_pos>(position - 1));
    }
    context_.remove(0, 0, static_cast<llama_pos>(window));
    return probe_.finish(window);
}

void PagedContext::start(executor::KvMap map, std::vector<float> rope_factors) {
    executor_ = std::make_unique<executor::Executor>(threads_, model::graph_conventions(), std::move(map),
                                                     std::move(rope_factors), model_.packed_weights());
}

std::vector<size_t> PagedContext::decode(std::span<const LlamaContext::Input> inputs,
                                         std::span<const executor::Executor::Rows> rows) {
    executor_->begin_batch(rows);
    context_.decode(inputs);
    return executor_->end_batch();
}

}  // namespace reprise::engine
