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

/// State moves this many tokens at a time, so that a long prompt is never in memory a third time.
constexpr size_t kBlockTokens = 512;

/// llama.cpp's pool holds only running sequences, and they share no cells: shared window cells can
/// exhaust its ring. All else lives in pages.
class LlamaEngine final : public ContextEngine {
public:
    LlamaEngine(const model::Model& model, const EngineOptions& options)
        : ContextEngine(model, options, "library"),
          scratch_(options.slots),
          empty_(options.slots + 1),
          context_(model, parameters(options)),
          settled_(options.slots) {
        model.watch_files();
        control_vector().apply(context_.handle());
        std::vector<float> logits;
        model.read_mapped([&] {
            context_.decode({{{.sequence = 0, .position = 0, .tokens = Tokens{0}, .logits = &logits}}});
        });
        const kv::Bytes sample = context_.save(0, Part::all);
        context_.remove(0);
        if (!options.whole_sequence_records)
            format_ =
                model::StateCodec::learn(context_.save(empty_, Part::all), sample, model::state_hints(model));
        if (!format_) log::info("this model's state is cached whole, which reuses less and takes more room");
        make_memory(format_ ? format_->shape(static_cast<size_t>(llama_model_n_swa(model.handle())))
                            : kv::KvSpec{.opaque_bytes = sample.size()});
        own_traits().batch = std::min(options.batch, context_.batch_limit());
        own_traits().whole_sequence_checkpoints = !format_;
        // The sample's size also tells whether values are transposed, which llama.cpp may decide itself.
        own_traits().build += fmt::format(
            " on={} state={},{},{}", model.placement(), sample.size(), format_.has_value(),
            std::ranges::any_of(memory().shape().full.strips(), [](auto strip) { return strip.lines > 1; }));
        own_traits().settings += model::long_rope_identity(
            model::long_rope_factors(model, round_up(options.context, model::kCellPadding)));
    }

    kv::PageTable open(size_t slot, const kv::Prefix& prefix) override {
        kv::PageTable table(memory(), prefix);
        settled_[slot] = prefix.length;
        if (prefix.length == 0) return table;
        try {
            format_ ? restore(*format_, slot, table, prefix)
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

    std::vector<DecodeOutput> decode(std::span<const DecodeInput> runs) override {
        try {
            std::vector<LlamaContext::Input> inputs;
            for (DecodeInput run : runs) {
                run.wants_logits = true;  // They are our only sign of state that is not finite.
                inputs.push_back(prepare(run));
            }
            model().read_mapped([&] { context_.decode(inputs); });
            std::vector<DecodeOutput> outputs;
            for (DecodeInput run : runs) {
                run.wants_logits = true;
                if (!outputs.emplace_back(conclude(run)).is_sound)
                    throw Error(ErrorKind::internal, kNotFinite);
            }
            return outputs;
        } catch (...) {
            context_.wipe();
            throw;
        }
    }

    /// Window cells are in it too, as later batches may take those that have left the window by then.
    kv::Bytes snapshot(size_t slot) override {
        const bool has_window = llama_model_n_swa(model().handle()) > 0;
        return is_recurrent() || has_window ? context_.save(slot, Part::windows_and_recurrent) : kv::Bytes();
    }

    void rewind(size_t slot, const kv::PageTable& table, std::span<const std::byte> mark) override {
        if (!mark.empty()) context_.load(slot, Part::windows_and_recurrent, mark);
        context_.remove(slot, static_cast<llama_pos>(table.positions().at(table.length()).time));
    }

    void sync_to_host(size_t slot, const kv::PageTable& table) override {
        if (!format_ || !format_->has_full_cache()) return;
        const model::StateCodec& format = *format_;
        for (size_t& begin = settled_[slot]; begin < table.length();) {
            const size_t end = std::min(begin + kBlockTokens, table.length());
            format.read_cells(cut(slot, table.positions(), begin, end), memory().shape(), table, begin, end);
            begin = end;
        }
    }

    kv::CheckpointRef checkpoint(size_t slot, const kv::PageTable& table) override {
        if (!format_) return table.checkpoint(context_.save(slot, Part::all));
        const model::StateCodec& format = *format_;
        sync_to_host(slot, table);
        if (!is_recurrent()) return table.checkpoint({});
        // Read from the live sequence, whose copies can lag behind it.
        const kv::Bytes state = context_.save(slot, Part::windows_and_recurrent);
        return table.checkpoint({std::from_range, format.recurrent_part(state)});
    }

private:
    [[nodiscard]] llama_context_params parameters(const EngineOptions& options) const {
        llama_context_params made = LlamaContext::parameters(options);
        made.n_ctx = static_cast<uint32_t>(options.context);
        made.n_seq_max = static_cast<uint32_t>(empty_ + 1);
        made.swa_full = options.full_window_cache;
        if (options.flash_attention) {
            made.flash_attn_type =
                *options.flash_attention ? LLAMA_FLASH_ATTN_TYPE_ENABLED : LLAMA_FLASH_ATTN_TYPE_DISABLED;
        }
        return made;
    }

    /// The state of some of a sequence's tokens, without its recurrent state. A grid comes whole.
    kv::Bytes cut(size_t slot, const kv::Positions& positions, size_t begin, size_t end) {
        context_.remove(scratch_);  // In case the last call threw.
        context_.share(slot, scratch_, static_cast<llama_pos>(positions.at(begin).time),
                       static_cast<llama_pos>(positions.at(end - 1).time + 1));
        if (is_recurrent()) context_.share(empty_, scratch_);
        kv::Bytes state = context_.save(scratch_, Part::all);
        context_.remove(scratch_);
        return state;
    }

    /// Loading replaces a sequence, so blocks go by way of the scratch one.
    void restore(const model::StateCodec& format, size_t slot, const kv::PageTable& table,
                 const kv::Prefix& prefix) {
        for (size_t begin = 0; begin < prefix.length && format.has_full_cache(); begin += kBlockTokens) {
            context_.load(scratch_, Part::all,
                          format.write_block(table, begin, std::min(begin + kBlockTokens, prefix.length)));
            context_.share(scratch_, slot);
            context_.remove(scratch_);
        }
        if (!prefix.checkpoint) return;
        context_.load(slot, Part::windows_and_recurrent,
                      format.write_checkpoint(table, memory().shape().window_start(prefix.length),
                                              prefix.checkpoint->opaque));
    }

    size_t scratch_;  ///< Two sequences beyond the slots.
    size_t empty_;
    LlamaContext context_;
    std::optional<model::StateCodec> format_;  ///< Absent for a kind of memory that is kept whole.
    std::vector<size_t> settled_;              ///< By slot: the tokens that its pages hold.
};

}  // namespace

std::unique_ptr<Engine> make_llama_engine(const model::Model& model, const EngineOptions& options) {
    return std::make_unique<LlamaEngine>(model, options);
}

}  // namespace reprise::engine
