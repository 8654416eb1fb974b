#include "engine/embedding/embedder.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <ranges>
#include <utility>

#include "base/error.h"
#include "base/log.h"
#include "base/os/machine.h"
#include "engine/embedding/embedding_context.h"
#include "engine/embedding/pooling.h"
#include "engine/llama_context.h"
#include "executor/executor.h"
#include "kernels/target.h"
#include "model/adapters/control_vector.h"
#include "model/adapters/loras.h"
#include "model/llama/architectures.h"
#include "model/llama/assumptions.h"
#include "model/llama/graph_conventions.h"
#include "model/rope.h"
#include "model/vision/projector.h"

namespace reprise::engine {
namespace {

using Piece = EmbeddingContext::Piece;

constexpr size_t kMaxPassages = 64;

/// llama.cpp's contexts come in multiples of this many tokens. On our kernels a larger batch would be no
/// faster, and llama.cpp keeps room for the logits of every token in it.
constexpr size_t kSmallestContext = model::kCellPadding;

Pooling choose_pooling(const model::Model& model, std::optional<Pooling> asked) {
    const int64_t recorded = std::stoll(model.metadata(model.architecture() + ".pooling_type").value_or("0"));
    const bool is_known = recorded >= 0 && std::cmp_less_equal(recorded, std::to_underlying(Pooling::rank));
    const Pooling own = is_known ? static_cast<Pooling>(recorded) : Pooling::none;
    if (asked.value_or(own) != Pooling::rank || model::has_classifier(model)) return asked.value_or(own);
    log::warning("this model has no classifier, so it cannot rerank: it serves only embeddings");
    return own == Pooling::rank ? Pooling::none : own;
}

/// A table of positions has no rows past the trained context, whatever the RoPE flags say.
size_t longest_input(const model::Model& model, const EngineOptions& options) {
    const bool has_table = model::has_position_table(model);
    if (options.context == 0) return model.trained_context();
    return options.rope.is_scaled() && !has_table ? options.context
                                                  : std::min(options.context, model.trained_context());
}

class ModelEmbedder final : public Embedder {
public:
    ModelEmbedder(const model::Model& model, const EngineOptions& options, const EmbeddingOptions& embedding)
        : model_(model),
          options_(options),
          loras_(model, options.adapters.loras),
          control_vector_(model, options.adapters),
          projector_(embedding.projector),
          is_causal_(embedding.is_causal.value_or(model::has_causal_attention(model))) {
        const bool is_ours = options.kernels == Kernels::exact;
        traits_ = {.engine = is_ours ? "exact" : "library",
                   .pooling = choose_pooling(model, embedding.pooling),
                   .longest = longest_input(model, options),
                   .batch_tokens = is_ours ? std::min(options.batch, kSmallestContext) : options.batch,
                   .batch_passages = model::can_batch_embeddings(model) ? kMaxPassages : 1,
                   .adapters = loras_.adapters()};
        traits_.width = ranks() ? llama_model_n_cls_out(model.handle())
                                : static_cast<size_t>(llama_model_n_embd_out(model.handle()));
        if (ranks()) pairs_ = PairInputs::of(model);
        if (is_ours) {
            executor_.emplace(options.threads, model::graph_conventions(), executor::KvMap(),
                              model::long_rope_factors(model, traits_.longest), model.packed_weights());
            executor_->skip_logits();
        } else {
            model.watch_files();
        }
        warm_up();
    }

    [[nodiscard]] const Traits& traits() const override { return traits_; }

    std::vector<Embedding> embed(std::span<const EmbeddingInput* const> batch,
                                 const std::function<bool()>& is_wanted) override {
        std::vector<Piece> pieces;
        size_t tokens = 0;
        for (const EmbeddingInput* passage : batch) {
            pieces.push_back({.passage = passage, .first = 0, .count = passage->tokens.size()});
            tokens += passage->tokens.size();
        }
        EmbeddingContext& context = empty_context(tokens);
        loras_.apply(batch.front()->adapters, context.handle());
        std::vector<Pooler> pools(batch.size(), Pooler(traits_.pooling));
        const bool has_images =
            std::ranges::any_of(batch, [](const EmbeddingInput* one) { return !one->images.empty(); });
        if (!has_images && (tokens <= traits_.batch_tokens || !reads_in_pieces_)) {
            read(context, pieces, pools);
        } else {
            for (const auto& [passage, pool] : std::views::zip(batch, pools)) {
                context.clear(/*wipe=*/false);
                if (!read_alone(context, *passage, pool, is_wanted)) return {};
            }
        }
        std::vector<Embedding> embeddings;
        for (Pooler& pool : pools) {
            embeddings.push_back(std::move(pool).finish());
            is_tainted_ |= !std::ranges::all_of(embeddings.back(), [](float x) { return std::isfinite(x); });
        }
        return embeddings;
    }

private:
    [[nodiscard]] bool ranks() const { return traits_.pooling == Pooling::rank; }

    /// Packs the weights, and shows the executor the model's operations.
    void warm_up() {
        reads_in_pieces_ = is_causal_ && generates_text(model_) && empty_context(1).has_memory();
        traits_.takes_images = projector_ != nullptr && reads_in_pieces_ && !ranks();
        const EmbeddingInput zeros{.tokens = Tokens(std::min<size_t>(2, traits_.longest))};
        embed(std::array{&zeros}, [] { return true; });
        traits_.exact = executor_ && executor_->inexact_operations().empty();
        if (executor_ && !traits_.exact) {
            log::warning(
                "the library computes this model's {}, so embeddings may differ in rounding from batch to "
                "batch",
                executor_->inexact_operations());
        }
    }

    /// The context grows with the longest input so far: one for the model's limit could take gigabytes.
    EmbeddingContext& empty_context(size_t tokens) {
        if (!context_ || context_->capacity() < tokens) {
            context_.reset();
            context_.emplace(
                model_,
                parameters(std::bit_ceil(std::max({tokens, traits_.batch_tokens, kSmallestContext}))));
            control_vector_.apply(context_->handle());
        }
        context_->clear(std::exchange(is_tainted_, false));
        return *context_;
    }

    llama_context_params parameters(size_t capacity) {
        llama_context_params made = LlamaContext::parameters(options_);
        made.embeddings = true;
        made.pooling_type = ranks() ? LLAMA_POOLING_TYPE_RANK : LLAMA_POOLING_TYPE_NONE;
        made.attention_type = is_causal_ ? LLAMA_ATTENTION_TYPE_CAUSAL : LLAMA_ATTENTION_TYPE_NON_CAUSAL;
        made.n_ctx = static_cast<uint32_t>(capacity);
        made.n_batch = made.n_ubatch = static_cast<uint32_t>(
            reads_in_pieces_
                ? std::bit_ceil(std::max({traits_.batch_tokens, kSmallestContext, options_.joint_rows}))
                : capacity);
        made.n_seq_max = static_cast<uint32_t>(traits_.batch_passages);
        made.type_k = made.type_v = GGML_TYPE_F16;
        made.swa_full = true;  // A ring of cells would be summed in another order.
        if (executor_) {
            made.n_threads = made.n_threads_batch = 1;
            made.flash_attn_type = LLAMA_FLASH_ATTN_TYPE_ENABLED;
            made.cb_eval = executor::Executor::callback;
            made.cb_eval_user_data = &*executor_;
        } else if (options_.flash_attention) {
            made.flash_attn_type =
                *options_.flash_attention ? LLAMA_FLASH_ATTN_TYPE_ENABLED : LLAMA_FLASH_ATTN_TYPE_DISABLED;
        }
        return made;
    }

    /// Reads a passage a piece at a time. False if it is no longer wanted.
    bool read_alone(EmbeddingContext& context, const EmbeddingInput& passage, Pooler& pool,
                    const std::function<bool()>& is_wanted) {
        kv::Positions positions;
        size_t done = 0;
        const auto read_to = [&](size_t end, std::span<const float> rows, bool is_joint) {
            const size_t width = rows.size() / std::max(end - done, 1UZ);
            while (done < end && is_wanted()) {
                const size_t count = is_joint ? end - done : std::min(traits_.batch_tokens, end - done);
                const Piece piece{&passage, done, count, &positions, rows.first(count * width), is_joint};
                read(context, {&piece, 1}, {&pool, 1});
                rows = rows.subspan(count * width);
                done += count;
            }
            return done == end;
        };
        for (const model::ImageRef& image : passage.images) {
            for (const auto& [index, tile] : std::views::enumerate(image->tiles)) {
                const TokenSpan rest = TokenSpan(passage.tokens).subspan(done);
                const size_t begin =
                    done +
                    static_cast<size_t>(std::ranges::find_if(rest, model::is_image_row) - rest.begin());
                if (!read_to(begin, {}, /*is_joint=*/false)) return false;
                if (tile.columns > 0) positions.add_grid(begin, tile.size / tile.columns, tile.columns);
                const std::vector<float> rows = projector_->encode(*image, static_cast<size_t>(index), {});
                if (!read_to(begin + tile.size, rows, tile.is_joint)) return false;
            }
        }
        return read_to(passage.tokens.size(), {}, /*is_joint=*/false);
    }

    /// Adds the rows of each piece to the pool of its index.
    void read(EmbeddingContext& context, std::span<const Piece> pieces, std::span<Pooler> pools) {
        const auto decode = [&] { context.decode(pieces, pairs_ ? &*pairs_ : nullptr); };
        try {
            executor_ ? executor_->run(decode) : model_.read_mapped(decode);
        } catch (...) {
            is_tainted_ = true;
            throw;
        }
        size_t row = 0;
        for (size_t i = 0; i < pieces.size(); ++i) {
            if (ranks()) {
                pools[i].add({context.scores(i), traits_.width});
            } else {
                for (const size_t end = row + pieces[i].count; row < end; ++row)
                    pools[i].add({context.state(row), traits_.width});
            }
        }
    }

    const model::Model& model_;
    EngineOptions options_;
    model::Loras loras_;
    model::ControlVector control_vector_;
    model::Projector* projector_;
    bool is_causal_;
    bool reads_in_pieces_ = false;  ///< If not, a passage of any length is one micro-batch.
    bool is_tainted_ = false;       ///< The last batch failed, or was not finite.
    Traits traits_;
    std::optional<PairInputs> pairs_;
    std::optional<executor::Executor> executor_;  ///< Absent on the llama.cpp engine.
    std::optional<EmbeddingContext> context_;
};

}  // namespace

std::unique_ptr<Embedder> make_embedder(const model::Model& model, EngineOptions options,
                                        const EmbeddingOptions& embedding) {
    if (options.threads == 0) options.threads = usable_cores();
    options.kernels = model.is_on_device() ? Kernels::llama : options.kernels.value_or(Kernels::exact);
    if (embedding.is_causal == true && !generates_text(model))
        log::warning("--attention causal has no effect, as this model is an encoder");

    auto embedder = std::make_unique<ModelEmbedder>(model, options, embedding);
    constexpr std::array kPoolings{"no", "mean", "cls", "last", "rank"};
    const Embedder::Traits& traits = embedder->traits();
    log::info("embeddings: {} pooling of up to {} tokens; engine: {}, on {}",
              kPoolings.at(std::to_underlying(traits.pooling)), traits.longest, traits.engine,
              options.kernels == Kernels::llama
                  ? model.placement()
                  : fmt::format("{} threads with {}", options.threads, kernels::current_target().name));
    return embedder;
}

bool generates_text(const model::Model& model) {
    return model::is_autoregressive(model);
}

}  // namespace reprise::engine
