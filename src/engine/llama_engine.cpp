#include <fmt/format.h>

#include <algorithm>
#include <optional>

#include "base/error.h"
#include "base/log.h"
#include "base/os/mapped_memory.h"
#include "engine/context_engine.h"
#include "engine/engines.h"
#include "model/llama/architectures.h"
#include "model/llama/assumptions.h"
#include "model/llama/state_codec.h"
#include "model/rope.h"

namespace reprise::engine {
namespace {

using Part = LlamaContext::Part;

/// State is copied this many tokens at a time, so that a long prompt is never in memory a third time.
constexpr size_t kBlockTokens = 512;

/// llama.cpp's KV cache holds only the running sequences, and the prefix cache lives in pages. Sequences
/// share no cells there, as shared sliding-window cells can exhaust its ring buffer.
class LlamaEngine final : public ContextEngine {
public:
    LlamaEngine(const model::Model& model, const EngineOptions& options)
        : ContextEngine(model, options, "library"),
          scratch_(options.slots),
          empty_(options.slots + 1),
          context_(model, parameters(options)),
          synced_tokens_(options.slots) {
        model.watch_files();
        control_vector().apply(context_.handle());
        std::vector<float> logits;
        model.read_mapped([&] {
            context_.decode({{{.sequence = 0, .position = 0, .tokens = Tokens{0}, .logits = &logits}}});
        });
        const kv::Bytes sample = context_.save(0, Part::all);
        context_.remove(0);
        if (!options.whole_sequence_records && !model::needs_separate_streams(model))
            codec_ =
                model::StateCodec::learn(context_.save(empty_, Part::all), sample, model::state_hints(model));
        if (!codec_) log::info("this model's state is cached whole, which reuses less and takes more room");
        make_pool(codec_ ? codec_->shape() : kv::KvSpec{.opaque_bytes = sample.size()});
        mutable_traits().batch = std::min(options.batch, context_.batch_limit());
        mutable_traits().whole_sequence_checkpoints = !codec_;
        // The sample's size also tells whether values are transposed, which llama.cpp may decide itself.
        mutable_traits().build += fmt::format(
            " on={} state={},{},{}", model.placement(), sample.size(), codec_.has_value(),
            std::ranges::any_of(kv_pool().shape().full.strips(), [](auto strip) { return strip.lines > 1; }));
        mutable_traits().settings += model::long_rope_identity(
            model::long_rope_factors(model, round_up(options.context, model::kCellPadding)));
    }

    kv::PageTable open(size_t slot, const kv::Prefix& prefix) override {
        kv::PageTable table(kv_pool(), prefix);
        synced_tokens_[slot] = prefix.length;
        if (prefix.length == 0) return table;
        try {
            codec_ ? restore(*codec_, slot, table, prefix)
                   : context_.load(slot, Part::all, prefix.checkpoint->opaque);
        } catch (...) {
            context_.remove(scratch_);
            context_.remove(slot);
            throw;
        }
        return table;
    }

    void close(size_t slot) override { context_.remove(slot); }

    void use_adapters(const AdapterSet& set) override { loras().apply(set, context_.handle()); }

    std::vector<DecodeOutput> decode(std::span<const DecodeInput> inputs) override {
        try {
            std::vector<LlamaContext::Input> llama_inputs;
            for (DecodeInput input : inputs) {
                input.wants_logits = true;  // Logits are the only way to notice non-finite state.
                llama_inputs.push_back(prepare_decode(input));
            }
            model().read_mapped([&] { context_.decode(llama_inputs); });
            std::vector<DecodeOutput> outputs;
            for (DecodeInput input : inputs) {
                input.wants_logits = true;
                if (!outputs.emplace_back(finish_decode(input)).is_finite)
                    throw Error(ErrorKind::internal, kNotFinite);
            }
            return outputs;
        } catch (...) {
            context_.wipe();
            throw;
        }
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

    void sync_to_host(size_t slot, const kv::PageTable& table) override {
        if (!codec_ || !codec_->has_full_cache()) return;
        const model::StateCodec& codec = *codec_;
        for (size_t& begin = synced_tokens_[slot]; begin < table.length();) {
            const size_t end = std::min(begin + kBlockTokens, table.length());
            codec.read_cells(save_range(slot, table.positions(), begin, end), table, begin, end);
            begin = end;
        }
    }

    kv::CheckpointRef checkpoint(size_t slot, const kv::PageTable& table) override {
        if (!codec_) return table.checkpoint(context_.save(slot, Part::all));
        const model::StateCodec& codec = *codec_;
        sync_to_host(slot, table);
        if (!is_recurrent()) return table.checkpoint({});
        // Read from the live sequence, whose copies can lag behind it.
        const kv::Bytes state = context_.save(slot, Part::windows_and_recurrent);
        return table.checkpoint({std::from_range, codec.recurrent_part(state)});
    }

private:
    [[nodiscard]] llama_context_params parameters(const EngineOptions& options) const {
        llama_context_params params = LlamaContext::parameters(options);
        params.n_ctx = static_cast<uint32_t>(options.context);
        params.n_seq_max = static_cast<uint32_t>(empty_ + 1);
        if (model::needs_separate_streams(
                model())) {  // State is then cached whole, with no scratch sequence.
            params.kv_unified = false;
            params.n_seq_max = static_cast<uint32_t>(options.slots);
            params.n_ctx *= params.n_seq_max;
        }
        params.swa_full = options.full_window_cache;
        if (options.flash_attention) {
            params.flash_attn_type =
                *options.flash_attention ? LLAMA_FLASH_ATTN_TYPE_ENABLED : LLAMA_FLASH_ATTN_TYPE_DISABLED;
        }
        return params;
    }

    /// Saves the KV of a range of tokens, without recurrent state. An M-RoPE image is always saved whole.
    kv::Bytes save_range(size_t slot, const kv::Positions& positions, size_t begin, size_t end) {
        context_.remove(scratch_);  // In case the last call threw.
        context_.share(slot, scratch_, static_cast<llama_pos>(positions.at(begin).time),
                       static_cast<llama_pos>(positions.at(end - 1).time + 1));
        if (is_recurrent()) context_.share(empty_, scratch_);
        kv::Bytes state = context_.save(scratch_, Part::all);
        context_.remove(scratch_);
        return state;
    }

    /// Loading state replaces a whole sequence, so each block is loaded into the scratch sequence and then
    /// shared.
    void restore(const model::StateCodec& codec, size_t slot, const kv::PageTable& table,
                 const kv::Prefix& prefix) {
        for (size_t begin = 0; begin < prefix.length && codec.has_full_cache(); begin += kBlockTokens) {
            context_.load(scratch_, Part::all,
                          codec.write_block(table, begin, std::min(begin + kBlockTokens, prefix.length)));
            context_.share(scratch_, slot);
            context_.remove(scratch_);
        }
        if (!prefix.checkpoint) return;
        context_.load(slot, Part::windows_and_recurrent,
                      codec.write_checkpoint(table, prefix.checkpoint->opaque));
    }

    size_t scratch_;  ///< Two sequence ids beyond the slots.
    size_t empty_;
    LlamaContext context_;
    std::optional<model::StateCodec> codec_;  ///< Absent if state is cached whole.
    std::vector<size_t> synced_tokens_;       ///< By slot: how many tokens its pages hold.
};

}  // namespace

std::unique_ptr<Engine> make_llama_engine(const model::Model& model, const EngineOptions& options) {
    return std::make_unique<LlamaEngine>(model, options);
}

}  // namespace reprise::engine
