#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <map>
#include <ranges>
#include <utility>

#include "base/error.h"
#include "base/log.h"
#include "engine/llama_engine.h"
#include "engine/stream_context.h"
#include "model/llama/assumptions.h"
#include "model/rope.h"

namespace reprise::engine {
namespace {

using Range = StreamContext::Range;

/// On a GPU it is the batch, so that a cold prefill makes `llama-server`'s calls. A CPU gains nothing from
/// chunks over 128, and takes long to prefill one again. In a small context, a chunk is a small part of it.
size_t default_grid(const model::Model& model, const EngineOptions& options) {
    constexpr size_t kCpuGrid = 128;
    constexpr size_t kSmallestGrid = 64;
    const size_t for_context = std::max(std::bit_floor(options.context / 4), kSmallestGrid);
    return std::min({options.batch, for_context, model.is_on_device() ? options.batch : kCpuGrid});
}

/// Gives each sequence a stream of its own, so that neither its cells nor their count depend on any other
/// sequence. With the prefix grid, a cached request then makes the very calls that a cold one makes.
///
/// llama.cpp's streams are equal in size. So that one sequence can still have the whole context, the context
/// is made again with fewer streams when a sequence outgrows its own, and with more when they are needed.
class StreamEngine final : public LlamaEngine {
public:
    StreamEngine(const model::Model& model, const EngineOptions& options)
        : LlamaEngine(model, options), options_(options), announced_(options.slots) {
        const size_t cells = round_up(options.context, model::kCellPadding);
        EngineTraits& traits = mutable_traits();
        traits.min_stream = model::min_context_for_rope(model, cells);
        traits.batch = std::min(std::max(options.batch, options.prefix_grid.value_or(0)), cells);
        traits.prefix_grid =
            std::min(options.prefix_grid.value_or(default_grid(model, options)), traits.batch);
    }

    /// Returns false if the layout of the state is not understood.
    bool start() {
        if (!make_context(layout_for(demand()))) return false;
        const kv::KvSpec& shape = context_->shape();
        make_pool(shape);
        // llama.cpp may decide itself whether values are transposed. A ring's size follows from the batch's.
        mutable_traits().build += fmt::format(
            " state={},{},{},{} grid={}", shape.full.token_bytes(), shape.window.token_bytes(),
            shape.opaque_bytes, std::ranges::any_of(shape.full.strips(), [](auto s) { return s.lines > 1; }),
            traits().prefix_grid);
        if (traits().prefix_grid > 0 && shape.window_tokens > 0) {
            const uint32_t batch = stream_parameters(options_, layout_).n_ubatch;
            mutable_traits().build += fmt::format(" ring={}", options_.full_window_cache ? 0 : batch);
        }
        return true;
    }

    void announce(size_t slot, size_t tokens) override { announced_[slot] = tokens; }

    kv::PageTable open(size_t slot, const kv::Prefix& prefix) override {
        kv::PageTable table(kv_pool(), prefix);
        Stream& stream = take_stream(prefix, std::max(announced_[slot], prefix.length + 1));
        try {
            resume(stream, table, prefix);
        } catch (...) {
            clear(stream);
            throw;
        }
        stream.slot = slot;
        return table;
    }

    void close(size_t slot) override {
        Stream& stream = stream_of(slot);
        stream.slot.reset();
        stream.closed_at = ++closings_;
        announced_[slot] = 0;
        parked_.erase(slot);
    }

    void use_adapters(const AdapterSet& set) override {
        adapters_ = set;
        if (context_) loras().apply(set, context_->llama().handle());
    }

    std::vector<DecodeOutput> decode(std::span<const DecodeInput> inputs) override try {
        StreamDemand needed = demand();
        for (const DecodeInput& input : inputs)
            needed.longest =
                std::max(needed.longest, input.table->length() + input.tokens.size() + input.padding);
        if (!context_ || !needed.fits(layout_)) divide(layout_for(needed));

        std::vector<LlamaContext::Input> together;
        for (const DecodeInput& input : inputs) {
            if (input.padding > 0) {
                run_padded(input);
            } else if (input.runs_alone) {
                run(context_->llama(), {{prepare_in_stream(input)}});
            } else {
                together.push_back(prepare_in_stream(input));
            }
        }
        // llama.cpp puts sequences in one micro-batch only if their streams come in order.
        std::ranges::sort(together, {}, &LlamaContext::Input::sequence);
        run(context_->llama(), together);
        std::vector<DecodeOutput> outputs;
        for (const DecodeInput& input : inputs) outputs.push_back(finish(input));
        return outputs;
    } catch (...) {
        if (context_) context_->llama().wipe();
        parked_.clear();
        for (Stream& stream : streams_) stream = {.slot = stream.slot};
        throw;
    }

    /// The ring needs none, as it has room for a batch beside the window.
    kv::Bytes snapshot(size_t slot) override { return context().recurrent_state(index_of(stream_of(slot))); }

    void rewind(size_t slot, const kv::PageTable& table, std::span<const std::byte> saved) override {
        Stream& stream = stream_of(slot);
        if (!ring_holds(stream, table.length())) sync_window(stream, table);
        truncate(stream, table, saved);
    }

    void sync_to_host(size_t slot, const kv::PageTable& table) override {
        sync_full(stream_of(slot), table.full(), table.length());
    }

    kv::CheckpointRef checkpoint(size_t slot, const kv::PageTable& table) override {
        Stream& stream = stream_of(slot);
        if (kv::CheckpointRef known = stream.checkpoint_at(table.length())) return known;
        sync_to_host(slot, table);
        sync_window(stream, table);
        kv::CheckpointRef taken = table.checkpoint(snapshot(slot));
        stream.checkpoints[table.length()] = taken;
        return taken;
    }

    [[nodiscard]] StateTransfers transfers() const override { return transfers_; }

private:
    /// What an open sequence has besides its full-attention pages, while the context is made again.
    struct Parked {
        std::vector<kv::Page> window;
        size_t window_begin = 0;
        kv::Bytes recurrent;
    };

    StreamContext& context() {
        if (!context_) throw Error(ErrorKind::unavailable, "the KV cache could not be allocated again");
        return *context_;
    }

    Stream& stream_of(size_t slot) { return *std::ranges::find(streams_, slot, &Stream::slot); }
    [[nodiscard]] size_t index_of(const Stream& stream) const {
        return static_cast<size_t>(&stream - streams_.data());
    }

    /// The open sequences, each with room for its prompt and its next token.
    [[nodiscard]] StreamDemand demand() const {
        StreamDemand needed{.longest = traits().min_stream};
        for (const Stream& stream : streams_) {
            if (!stream.slot) continue;
            ++needed.sequences;
            needed.longest = std::max({needed.longest, stream.length + 1, announced_[*stream.slot]});
        }
        return needed;
    }

    [[nodiscard]] StreamLayout layout_for(StreamDemand needed) const {
        return divide_cells(traits().context, traits().slots, needed);
    }

    Stream& take_stream(const kv::Prefix& prefix, size_t tokens) {
        StreamDemand needed = demand();
        ++needed.sequences;
        needed.longest = std::max(needed.longest, tokens);
        if (!context_ || !needed.fits(layout_)) {
            divide(layout_for(needed));
        } else if (const Stream* victim = choose_stream(streams_, prefix);
                   victim->synced > 0 && !victim->is_continued_by(prefix)) {
            // Short conversations should not keep displacing each other from the few streams of a long one.
            for (const Stream& stream : streams_) needed.longest = std::max(needed.longest, stream.length);
            if (layout_for(needed).streams >= 2 * layout_.streams) divide(layout_for(needed));
        }
        return *choose_stream(streams_, prefix);
    }

    bool make_context(StreamLayout layout) {
        context_.reset();  // A GPU may not have room for two.
        context_ = StreamContext::make(
            model(), stream_parameters(options_, layout),
            [this](LlamaContext& context, auto inputs) { run(context, inputs); }, transfers_);
        if (!context_) return false;
        control_vector().apply(context_->llama().handle());
        loras().apply(adapters_, context_->llama().handle());
        layout_ = layout;
        streams_.resize(layout.streams);
        return true;
    }

    /// Moves the open sequences to a context with another layout, and drops the resident ones. If this
    /// throws, they stay parked for the next try.
    void divide(StreamLayout layout) {
        log::info("the KV cache is divided into {} x {} tokens", layout.streams, layout.cells);
        if (context_) {
            std::map<size_t, Parked> parked;
            for (Stream& stream : streams_) {
                if (stream.slot) parked[*stream.slot] = park(stream);
            }
            parked_ = std::move(parked);
        }
        std::erase_if(streams_, [](const Stream& stream) { return !stream.slot; });
        try {
            if (!make_context(layout) ||
                context_->shape().full.page_bytes() != kv_pool().shape().full.page_bytes())
                throw Error(ErrorKind::internal, "llama.cpp's state has another layout in its new context");
            for (const auto& [slot, parked] : parked_) unpark(stream_of(slot), parked);
        } catch (...) {
            context_.reset();
            throw;
        }
        parked_.clear();
    }

    /// The pages of an open sequence, which its page table keeps alive.
    static std::vector<kv::Page> pages_of(const Stream& stream) {
        return {std::from_range, stream.pages | std::views::transform(&std::weak_ptr<std::byte>::lock)};
    }

    /// The whole ring is kept, as draft tokens may yet be rewound.
    Parked park(Stream& stream) {
        if (stream.length == 0) return {};
        sync_full(stream, pages_of(stream), stream.length);
        Parked parked{.window = std::vector<kv::Page>(stream.pages.size()),
                      .window_begin = first_in_ring(stream),
                      .recurrent = context_->recurrent_state(index_of(stream))};
        for (kv::Page& page : parked.window | std::views::drop(parked.window_begin / kv::kPageTokens))
            page = kv_pool().window().allocate();
        context_->download(index_of(stream),
                           Range::window(parked.window, parked.window_begin, stream.length));
        return parked;
    }

    void unpark(Stream& stream, const Parked& parked) {
        if (stream.length == 0) return;
        context_->load_full(index_of(stream), Range::full(pages_of(stream), 0, stream.length),
                            stream.positions);
        load_window(stream, Range::window(parked.window, parked.window_begin, stream.length),
                    parked.recurrent);
        remove_from(stream, stream.length);
    }

    void clear(Stream& stream) {
        context_->llama().remove(index_of(stream));
        stream = {};
    }

    /// Uploads only what the stream lacks.
    void resume(Stream& stream, const kv::PageTable& table, const kv::Prefix& prefix) {
        const bool is_resident = stream.holds(prefix);
        const bool is_in_place = is_resident && stream.length == prefix.length;
        if (!is_resident) clear(stream);
        stream.positions = table.positions();
        stream.pages.assign_range(table.full());
        if (prefix.length == 0) return;

        if (!is_resident)
            context_->load_full(index_of(stream), Range::full(table.full(), 0, prefix.length),
                                table.positions());
        if (!is_in_place)
            truncate(stream, table, prefix.checkpoint ? std::span(prefix.checkpoint->opaque) : kNone);
        stream.synced = stream.window_synced = stream.start_length = prefix.length;
        stream.start_page = prefix.pages[(prefix.length - 1) / kv::kPageTokens];
        stream.checkpoints[prefix.length] = prefix.checkpoint;
    }

    /// Takes a stream back to the table's length. If its ring cannot go there, the table's window replaces
    /// it.
    void truncate(Stream& stream, const kv::PageTable& table, std::span<const std::byte> recurrent) {
        const size_t length = table.length();
        if (ring_holds(stream, length)) {
            context().load_recurrent(index_of(stream), recurrent);
        } else {
            load_window(stream, Range::window(table.window(), kv_pool().shape().window_start(length), length),
                        recurrent);
        }
        remove_from(stream, length);
        stream.length = length;
        stream.synced = std::min(stream.synced, length);
        stream.checkpoints.erase(stream.checkpoints.upper_bound(length), stream.checkpoints.end());
    }

    void remove_from(const Stream& stream, size_t length) {
        context_->llama().remove(index_of(stream), static_cast<llama_pos>(stream.positions.at(length).time));
    }

    void load_window(Stream& stream, const Range& range, std::span<const std::byte> recurrent) {
        if (context().ring_cells() == 0) {
            context_->load_recurrent(index_of(stream), recurrent);
            return;
        }
        stream.ring_end = context_->load_window(index_of(stream), range, recurrent);
        stream.ring_first = range.begin;
    }

    [[nodiscard]] size_t first_in_ring(const Stream& stream) {
        return std::max(stream.ring_first, stream.oldest_in_ring(context().ring_cells()));
    }

    /// Whether removing the tokens from `length` on leaves the ring as a cold run has it there. llama.cpp
    /// fills the lowest free cell next, so the freed ones must not wrap around.
    [[nodiscard]] bool ring_holds(const Stream& stream, size_t length) {
        const size_t cells = context().ring_cells();
        return cells == 0 || (length <= stream.length && length / cells == stream.ring_end / cells &&
                              kv_pool().shape().window_start(length) >= first_in_ring(stream));
    }

    void sync_full(Stream& stream, std::span<const kv::Page> pages, size_t length) {
        if (stream.synced >= length) return;
        context().download(index_of(stream), Range::full(pages, stream.synced, length));
        stream.synced = length;
    }

    void sync_window(Stream& stream, const kv::PageTable& table) {
        const size_t cells = context().ring_cells();
        if (cells == 0 || stream.window_synced >= table.length()) return;
        // A hybrid's first position is that of its recurrent state.
        if (!is_recurrent() &&
            context_->llama().first_position(index_of(stream)) != stream.oldest_in_ring(cells))
            throw Error(ErrorKind::internal, "llama.cpp did not keep a sliding window's cells in a ring");
        const size_t begin = std::max(stream.window_synced, kv_pool().shape().window_start(table.length()));
        context_->download(index_of(stream), Range::window(table.window(), begin, table.length()));
        stream.window_synced = table.length();
    }

    /// Also counts the input's tokens as in their stream.
    LlamaContext::Input prepare_in_stream(const DecodeInput& input) {
        LlamaContext::Input prepared = prepare(input);
        Stream& stream = stream_of(input.slot);
        prepared.sequence = index_of(stream);
        stream.pages.append_range(input.table->full() | std::views::drop(stream.pages.size()));
        stream.length = input.table->length() + input.tokens.size();
        stream.ring_end = std::max(stream.ring_end, stream.length);
        return prepared;
    }

    /// Takes the full-attention KV from a padded chunk, and the other state from the true one.
    void run_padded(const DecodeInput& input) {
        Stream& stream = stream_of(input.slot);
        const kv::PageTable& table = *input.table;
        sync_to_host(input.slot, table);
        sync_window(stream, table);
        const kv::Bytes recurrent = table.length() > 0 ? snapshot(input.slot) : kv::Bytes();

        Tokens padded(std::from_range, input.tokens);
        padded.resize(padded.size() + input.padding, padded.back());
        LlamaContext::Input first = prepare_in_stream(input);
        first.tokens = padded;
        stream.ring_end = std::max(stream.ring_end, table.length() + padded.size());
        run(context_->llama(), {&first, 1});
        const Range range = Range::full(table.full(), table.length(), stream.length);
        context_->download(index_of(stream), range);

        if (table.length() > 0) {
            truncate(stream, table, recurrent);
        } else {
            context_->llama().remove(index_of(stream));
            stream.ring_end = 0;
        }
        run(context_->llama(), {{prepare_in_stream(input)}});
        context_->upload(index_of(stream), range);
        stream.synced = range.end;
    }

    static constexpr std::span<const std::byte> kNone{};

    EngineOptions options_;
    AdapterSet adapters_;
    StateTransfers transfers_;
    std::unique_ptr<StreamContext> context_;  ///< Null only after divide() has failed.
    StreamLayout layout_;
    std::vector<Stream> streams_;
    std::vector<size_t> announced_;    ///< By slot.
    std::map<size_t, Parked> parked_;  ///< By slot.
    uint64_t closings_ = 0;
};

}  // namespace

std::unique_ptr<Engine> make_stream_engine(const model::Model& model, const EngineOptions& options) {
    auto engine = std::make_unique<StreamEngine>(model, options);
    return engine->start() ? std::move(engine) : nullptr;
}

}  // namespace reprise::engine
