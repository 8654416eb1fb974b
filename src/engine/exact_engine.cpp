#include <fmt/chrono.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <chrono>
#include <memory>
#include <ranges>
#include <utility>

#include "base/error.h"
#include "base/log.h"
#include "base/os/mapped_memory.h"
#include "engine/context_engine.h"
#include "engine/engines.h"
#include "executor/executor.h"
#include "executor/graph_probe.h"
#include "kernels/target.h"
#include "model/llama/architectures.h"
#include "model/llama/assumptions.h"
#include "model/llama/graph_conventions.h"
#include "model/rope.h"

namespace reprise::engine {
namespace {

class ExactEngine final : public ContextEngine {
public:
    ExactEngine(const model::Model& model, const EngineOptions& options)
        : ContextEngine(model, options, "exact"), context_(model, parameters(options)) {
        control_vector().apply(context_.handle());
        executor::KvMap map = probe();
        std::vector<float> rope_factors = model::long_rope_factors(model, options.context);
        const kernels::Target target = kernels::current_target();
        mutable_traits().build +=
            fmt::format(" numerics={} fma={}", kernels::kNumericsRevision, target.has_fma);
        mutable_traits().settings += model::long_rope_identity(rope_factors);
        mutable_traits().shares_pages = true;
        mutable_traits().keeps_all_in_pages = !is_recurrent();
        mutable_traits().batch = text_batch(options);

        if (is_recurrent())
            map.spec.opaque_bytes = context_.save(0, LlamaContext::Part::windows_and_recurrent).size();
        context_.remove(0);
        make_pool(map.spec);
        executor_ =
            std::make_unique<executor::Executor>(options.threads, model::graph_conventions(), std::move(map),
                                                 std::move(rope_factors), model.packed_weights());
        warm_up();
    }

    kv::PageTable open(size_t slot, const kv::Prefix& prefix) override {
        kv::PageTable table(kv_pool(), prefix);
        if (is_recurrent() && prefix.checkpoint)
            context_.load(slot, LlamaContext::Part::windows_and_recurrent, prefix.checkpoint->opaque);
        return table;
    }

    void close(size_t slot) override { context_.remove(slot); }

    void use_adapters(const AdapterSet& set) override { loras().apply(set, context_.handle()); }

    std::vector<DecodeOutput> decode(std::span<const DecodeInput> inputs) override {
        std::vector<size_t> order(std::from_range, std::views::iota(size_t{0}, inputs.size()));
        std::ranges::sort(order, {},
                          [&](size_t i) { return std::pair(inputs[i].tokens.size(), inputs[i].slot); });
        const auto together = [&](size_t a, size_t b) { return share_micro_batch(inputs[a], inputs[b]); };
        std::vector<DecodeOutput> outputs(inputs.size());
        try {
            for (const auto members : order | std::views::chunk_by(together))
                decode_together(inputs, members, outputs);
            if (is_recurrent() && !std::ranges::all_of(outputs, &DecodeOutput::is_finite))
                throw Error(ErrorKind::internal, kNotFinite);
        } catch (...) {
            context_.wipe();
            throw;
        }
        return outputs;
    }

    kv::Bytes snapshot(size_t slot) override {
        return is_recurrent() ? context_.save(slot, LlamaContext::Part::windows_and_recurrent) : kv::Bytes();
    }

    void rewind(size_t slot, const kv::PageTable& /*table*/, std::span<const std::byte> saved) override {
        context_.remove(slot);
        if (is_recurrent()) context_.load(slot, LlamaContext::Part::windows_and_recurrent, saved);
    }

    void sync_to_host(size_t /*slot*/, const kv::PageTable& /*table*/) override {}

    kv::CheckpointRef checkpoint(size_t slot, const kv::PageTable& table) override {
        return table.checkpoint(snapshot(slot));
    }

private:
    /// The cells of llama.cpp's cache that stay in use between batches. probe() needs two.
    static size_t kept_cells(const EngineOptions& options) { return std::max<size_t>(options.slots, 2); }

    /// The smallest cache that llama.cpp allows is enough: it holds one batch and each sequence's last
    /// position. A larger batch would only push activations out of the CPU's caches.
    static size_t text_batch(const EngineOptions& options) {
        const size_t cells = round_up(kept_cells(options) + model::kCellPadding / 2, model::kCellPadding);
        return std::min(options.batch, (cells - kept_cells(options)) / 12 * 12);
    }

    llama_context_params parameters(EngineOptions options) {
        options.batch = text_batch(options);
        const size_t cells = round_up(
            kept_cells(options) + std::max(options.batch, options.max_non_causal_rows), model::kCellPadding);
        llama_context_params params = LlamaContext::parameters(options);
        params.n_ctx = static_cast<uint32_t>(cells);
        params.n_seq_max = static_cast<uint32_t>(options.slots);
        params.n_threads = params.n_threads_batch = 1;
        params.flash_attn_type = LLAMA_FLASH_ATTN_TYPE_ENABLED;
        params.swa_full = true;
        params.cb_eval_user_data = this;
        params.cb_eval = [](ggml_tensor* node, bool /*asking*/, void* self) {
            auto& engine = *static_cast<ExactEngine*>(self);
            engine.executor_ ? engine.executor_->visit(*node) : engine.probe_.visit(*node);
            return false;  // True would make llama.cpp compute this node before it shows the next.
        };
        return params;
    }

    /// Makes the dry runs that GraphProbe needs. Leaves sequence 0 with one token, as a running sequence has.
    executor::KvMap probe() {
        const auto window = static_cast<size_t>(llama_model_n_swa(model().handle()));
        const Tokens zeros(context_.batch_limit());
        for (size_t position = 0; position <= window;) {
            const size_t count = std::clamp<size_t>(window - position, 1, zeros.size());
            std::vector<float> logits;
            context_.decode({{{.sequence = 0,
                               .position = position,
                               .tokens = TokenSpan(zeros).first(count),
                               .logits = position == window ? &logits : nullptr}}});
            probe_.end_run();
            position += count;
            if (position > 2) context_.remove(0, 1, static_cast<llama_pos>(position - 1));
        }
        context_.remove(0, 0, static_cast<llama_pos>(window));
        return probe_.finish(window);
    }

    /// Packs the weights, and finds out whether every op of prefill and decode is batch-invariant.
    void warm_up() {
        const auto start = std::chrono::steady_clock::now();
        kv::PageTable table = open(0, {});
        const Tokens zeros(std::min<size_t>(2, traits().batch));
        decode({{{.slot = 0, .table = &table, .tokens = zeros, .wants_logits = true}}});
        if (is_recurrent()) decode({{{.slot = 0, .table = &table, .tokens = TokenSpan(zeros).first(1)}}});
        close(0);
        log::debug("packed the weights in {}",
                   std::chrono::round<std::chrono::milliseconds>(std::chrono::steady_clock::now() - start));
        mutable_traits().exact = executor_->inexact_operations().empty();
        if (!traits().exact) {
            log::warning(
                "llama.cpp computes this model's {}, so answers from the cache may differ in rounding",
                executor_->inexact_operations());
        }
    }

    /// Whether llama.cpp keeps both in one micro-batch, which is all that the executor can take at a time.
    [[nodiscard]] bool share_micro_batch(const DecodeInput& input, const DecodeInput& next) const {
        return !input.image && !next.image &&
               model::share_micro_batch(model(), {.sequence = input.slot, .tokens = input.tokens.size()},
                                        {.sequence = next.slot, .tokens = next.tokens.size()});
    }

    void decode_together(std::span<const DecodeInput> inputs, std::span<const size_t> members,
                         std::span<DecodeOutput> outputs) {
        std::vector<LlamaContext::Input> llama_inputs;
        std::vector<executor::Executor::Rows> rows;
        for (const size_t i : members) {
            llama_inputs.push_back(prepare_decode(inputs[i]));
            // The executor applies the mask itself. Changing llama.cpp's would make it reallocate its graphs.
            const bool is_non_causal = std::exchange(llama_inputs.back().image.is_non_causal, false);
            rows.push_back(
                {.table = inputs[i].table, .count = inputs[i].tokens.size(), .is_non_causal = is_non_causal});
        }
        executor_->begin_batch(rows);
        context_.decode(llama_inputs);
        const std::vector<size_t> non_finite = executor_->end_batch();
        for (const size_t i : members) {
            outputs[i] = finish_decode(inputs[i]);
            free_cells(inputs[i].slot, *inputs[i].table);
        }
        for (const size_t member : non_finite) outputs[members[member]].is_finite = false;
    }

    /// Frees a sequence's cells in llama.cpp's cache. The last position stays, because the recurrent state is
    /// tied to it. All rows of an M-RoPE image share that position and are too many to keep, so then only the
    /// recurrent state is kept.
    void free_cells(size_t slot, const kv::PageTable& table) {
        const size_t last = table.length() - 1;
        if (!table.positions().is_in_grid(last)) {
            context_.remove(slot, 0, static_cast<llama_pos>(table.positions().at(last).time));
            return;
        }
        const kv::Bytes state =
            is_recurrent() ? context_.save(slot, LlamaContext::Part::windows_and_recurrent) : kv::Bytes();
        context_.remove(slot);
        if (is_recurrent()) context_.load(slot, LlamaContext::Part::windows_and_recurrent, state);
    }

    executor::GraphProbe probe_{model::graph_conventions()};
    std::unique_ptr<executor::Executor> executor_;  ///< Null during probe().
    LlamaContext context_;
};

}  // namespace

std::unique_ptr<Engine> make_exact_engine(const model::Model& model, const EngineOptions& options) {
    return std::make_unique<ExactEngine>(model, options);
}

}  // namespace reprise::engine
