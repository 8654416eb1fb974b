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
#include "engine/context_engine.h"
#include "engine/engines.h"
#include "engine/paged_context.h"
#include "executor/tensor.h"
#include "kernels/target.h"
#include "model/llama/architectures.h"
#include "model/llama/mtp.h"
#include "model/rope.h"

namespace reprise::engine {
namespace {

class ExactEngine final : public ContextEngine {
public:
    ExactEngine(const model::Model& model, const EngineOptions& options)
        : ContextEngine(model, options, "exact"),
          crops_hidden_states_(model::crops_hidden_states(model)),
          paged_(model, options, LLAMA_CONTEXT_TYPE_DEFAULT,
                 [this](const ggml_tensor& node) { observe(node); }),
          hidden_states_(options.slots) {
        control_vector().apply(context_.handle());
        executor::KvMap map = paged_.probe();
        std::vector<float> rope_factors = model::long_rope_factors(model, options.context);
        const kernels::Target target = kernels::current_target();
        mutable_traits().build +=
            fmt::format(" numerics={} fma={}", kernels::kNumericsRevision, target.has_fma);
        mutable_traits().settings += model::long_rope_identity(rope_factors);
        mutable_traits().shares_pages = true;
        mutable_traits().keeps_all_in_pages = !is_recurrent();
        mutable_traits().batch = options.batch;
        mutable_traits().hidden_size = hidden_node_ == nullptr ? 0 : executor::extent(*hidden_node_, 0);

        if (is_recurrent())
            map.spec.opaque_bytes = context_.save(0, LlamaContext::Part::windows_and_recurrent).size();
        context_.remove(0);
        make_pool(map.spec);
        paged_.start(std::move(map), std::move(rope_factors));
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
    void observe(const ggml_tensor& node) {
        if (crops_hidden_states_ ? model::is_final_norm(node) : model::is_hidden_state(node))
            hidden_node_ = &node;
    }

    /// Packs the weights, and finds out whether every op of prefill and decode is batch-invariant.
    void warm_up() {
        const auto start = std::chrono::steady_clock::now();
        kv::PageTable table = open(0, {});
        const Tokens zeros(std::min<size_t>(2, traits().batch));
        decode({{{.slot = 0, .table = &table, .tokens = zeros, .wants_logits = true}}});
        if (is_recurrent()) decode({{{.slot = 0, .table = &table, .tokens = TokenSpan(zeros).first(1)}}});
        close(0);
        log::debug("loaded the weights and warmed up in {}",
                   std::chrono::round<std::chrono::milliseconds>(std::chrono::steady_clock::now() - start));
        mutable_traits().exact = paged_.executor().inexact_operations().empty();
        if (!traits().exact) {
            log::warning(
                "llama.cpp computes this model's {}, so answers from the cache may differ in rounding",
                paged_.executor().inexact_operations());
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
            llama_inputs.push_back(prepare_decode(with_hidden_rows(inputs[i])));
            // The executor applies the mask itself. Changing llama.cpp's would make it reallocate its graphs.
            const bool is_non_causal = std::exchange(llama_inputs.back().image.is_non_causal, false);
            rows.push_back(
                {.table = inputs[i].table, .count = inputs[i].tokens.size(), .is_non_causal = is_non_causal});
        }
        const std::vector<size_t> non_finite = paged_.decode(llama_inputs, rows);
        size_t hidden_row = 0;
        for (const size_t i : members) {
            outputs[i] = finish_decode(inputs[i]);
            if (inputs[i].wants_hidden_states) add_hidden_states(inputs[i], hidden_row, outputs[i]);
            hidden_row += hidden_rows(with_hidden_rows(inputs[i]));
            free_cells(inputs[i].slot, *inputs[i].table);
        }
        for (const size_t member : non_finite) outputs[members[member]].is_finite = false;
    }

    /// A model that crops its hidden states has them only for tokens with logits, so it must compute all.
    [[nodiscard]] DecodeInput with_hidden_rows(DecodeInput input) const {
        if (crops_hidden_states_ && input.wants_hidden_states) {
            input.wants_logits = true;
            input.earlier_logits = input.tokens.size() - 1;
        }
        return input;
    }

    /// How many rows of the hidden node belong to the input.
    [[nodiscard]] size_t hidden_rows(const DecodeInput& input) const {
        if (!crops_hidden_states_) return input.tokens.size();
        return input.wants_logits ? 1 + input.earlier_logits : 0;
    }

    /// Copies the input's rows of the hidden node, and drops the logits that with_hidden_rows() added.
    void add_hidden_states(const DecodeInput& input, size_t first_row, DecodeOutput& output) {
        std::vector<float>& states = hidden_states_[input.slot];
        states.clear();
        for (size_t i = 0; i < input.tokens.size(); ++i)
            states.append_range(executor::row(*hidden_node_, {.i1 = first_row + i}));
        output.hidden_states = states;
        if (input.wants_logits)
            output.logits = output.logits.last((1 + input.earlier_logits) * traits().vocabulary);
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

    bool crops_hidden_states_;
    const ggml_tensor* hidden_node_ =
        nullptr;  ///< Of the last graph. It is an output, so it outlasts the run.
    PagedContext paged_;
    LlamaContext& context_ = paged_.llama();
    std::vector<std::vector<float>> hidden_states_;  ///< By slot.
};

}  // namespace

std::unique_ptr<Engine> make_exact_engine(const model::Model& model, const EngineOptions& options) {
    return std::make_unique<ExactEngine>(model, options);
}

}  // namespace reprise::engine
