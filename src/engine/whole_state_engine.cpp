#include <fmt/format.h>

#include <algorithm>

#include "engine/llama_engine.h"
#include "model/llama/architectures.h"

namespace reprise::engine {
namespace {

/// A checkpoint is all that llama.cpp saves of a sequence, and there are no pages. Such a state fits only the
/// layout that it came from, so the sequences share one pool of cells. There is no prefix grid.
class WholeStateEngine final : public LlamaEngine {
public:
    WholeStateEngine(const model::Model& model, const EngineOptions& options)
        : LlamaEngine(model, options), context_(model, parameters(options)) {
        control_vector().apply(context_.handle());
        std::vector<float> logits;
        run(context_, {{{.sequence = 0, .position = 0, .tokens = Tokens{0}, .logits = &logits}}});
        const size_t sample_bytes = context_.save(0, Part::all).size();
        context_.remove(0);
        make_pool({.opaque_bytes = sample_bytes});
        mutable_traits().batch = std::min(options.batch, context_.batch_limit());
        mutable_traits().whole_sequence_checkpoints = true;
        // The size also tells whether values are transposed, which llama.cpp may decide itself.
        mutable_traits().build += fmt::format(" whole-state={}", sample_bytes);
    }

    kv::PageTable open(size_t slot, const kv::Prefix& prefix) override {
        kv::PageTable table(kv_pool(), prefix);
        if (prefix.length == 0) return table;
        context_.load(slot, Part::all, prefix.checkpoint->opaque);
        transfers_.uploaded_bytes += prefix.checkpoint->opaque.size();
        return table;
    }

    void close(size_t slot) override { context_.remove(slot); }

    void use_adapters(const AdapterSet& set) override { loras().apply(set, context_.handle()); }

    std::vector<DecodeOutput> decode(std::span<const DecodeInput> inputs) override try {
        std::vector<LlamaContext::Input> prepared;
        for (const DecodeInput& input : inputs) prepared.push_back(prepare(input));
        run(context_, prepared);
        std::vector<DecodeOutput> outputs;
        for (const DecodeInput& input : inputs) outputs.push_back(finish(input));
        return outputs;
    } catch (...) {
        context_.wipe();
        throw;
    }

    /// Includes sliding-window cells, as later batches may overwrite those that leave the window.
    kv::Bytes snapshot(size_t slot) override {
        const bool has_window = llama_model_n_swa(model().handle()) > 0;
        return is_recurrent() || has_window ? context_.save(slot, Part::windows_and_recurrent) : kv::Bytes();
    }

    void rewind(size_t slot, const kv::PageTable& table, std::span<const std::byte> saved) override {
        if (!saved.empty()) context_.load(slot, Part::windows_and_recurrent, saved);
        context_.remove(slot, static_cast<llama_pos>(table.positions().at(table.length()).time));
    }

    void sync_to_host(size_t /*slot*/, const kv::PageTable& /*table*/) override {}

    kv::CheckpointRef checkpoint(size_t slot, const kv::PageTable& table) override {
        kv::CheckpointRef taken = table.checkpoint(context_.save(slot, Part::all));
        transfers_.downloaded_bytes += taken->opaque.size();
        return taken;
    }

    [[nodiscard]] StateTransfers transfers() const override { return transfers_; }

private:
    using Part = LlamaContext::Part;

    [[nodiscard]] llama_context_params parameters(const EngineOptions& options) const {
        llama_context_params params =
            stream_parameters(options, {.streams = options.slots, .cells = options.context});
        if (!model::needs_separate_streams(model())) {
            params.kv_unified = true;
            params.n_ctx = static_cast<uint32_t>(options.context);
        }
        return params;
    }

    LlamaContext context_;
    StateTransfers transfers_;
};

}  // namespace

std::unique_ptr<Engine> make_whole_state_engine(const model::Model& model, const EngineOptions& options) {
    return std::make_unique<WholeStateEngine>(model, options);
}

}  // namespace reprise::engine
