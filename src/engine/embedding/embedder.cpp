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
#include "engine/cpu_share.h"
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

using Chunk = EmbeddingContext::Chunk;

constexpr size_t kMaxBatchInputs = 64;

/// The smallest context that llama.cpp makes. It also caps the batch on our kernels, where a larger one would
/// be no faster, because llama.cpp reserves logits for every token of a batch.
constexpr size_t kSmallestContext = model::kCellPadding;

Pooling choose_pooling(const model::Model& model, std::optional<Pooling> asked) {
    const int64_t recorded = std::stoll(model.metadata(model.architecture() + ".pooling_type").value_or("0"));
    const bool is_known = recorded >= 0 && std::cmp_less_equal(recorded, std::to_underlying(Pooling::rank));
    const Pooling own = is_known ? static_cast<Pooling>(recorded) : Pooling::none;
    if (asked.value_or(own) != Pooling::rank || model::has_classifier(model)) return asked.value_or(own);
    log::warning("this model has no classifier, so it cannot rerank: it serves only embeddings");
    return own == Pooling::rank ? Pooling::none : own;
}

/// A learned position table has no rows past the trained context, whatever the RoPE flags say.
size_t longest_input(const model::Model& model, const EngineOptions& options) {
    const bool has_table = model::has_position_table(model);
    if (options.context == 0) return model.trained_context();
    return options.rope.is_scaled() && !has_table ? options.context
                                                  : std::min(options.context, model.trained_context());
}

bool uses_exact_engine(const model::Model& model, const EngineOptions& options) {
    return !model.is_on_device() && options.kernels != Kernels::llama;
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
        const bool is_exact = uses_exact_engine(model, options);
        traits_ = {.engine = is_exact ? "exact" : "library",
                   .pooling = choose_pooling(model, embedding.pooling),
                   .longest = longest_input(model, options),
                   .batch_tokens = is_exact ? std::min(options.batch, kSmallestContext) : options.batch,
                   .batch_inputs = model::can_batch_embeddings(model) ? kMaxBatchInputs : 1,
                   .adapters = loras_.adapters()};
        traits_.width = is_reranker() ? llama_model_n_cls_out(model.handle())
                                      : static_cast<size_t>(llama_model_n_embd_out(model.handle()));
        if (is_reranker()) pairs_ = PairInputs::of(model);
        if (is_exact) {
            executor_.emplace(options.threads, model::graph_conventions(), executor::KvMap(),
                              model::long_rope_factors(model, traits_.longest), model.packed_weights());
            executor_->skip_logits();
        } else {
            model.watch_files();
            cpu_share_.emplace(model, options);
        }
        warm_up();
    }

    [[nodiscard]] const Traits& traits() const override { return traits_; }

    std::vector<Embedding> embed(std::span<const EmbeddingInput* const> batch,
                                 const std::function<bool()>& is_wanted) override {
        std::vector<Chunk> chunks;
        size_t tokens = 0;
        for (const EmbeddingInput* input : batch) {
            chunks.push_back({.input = input, .first = 0, .count = input->tokens.size()});
            tokens += input->tokens.size();
        }
        EmbeddingContext& context = cleared_context(tokens);
        loras_.apply(batch.front()->adapters, context.handle());
        std::vector<Pooler> poolers(batch.size(), Pooler(traits_.pooling));
        const bool has_images =
            std::ranges::any_of(batch, [](const EmbeddingInput* one) { return !one->images.empty(); });
        if (!has_images && (tokens <= traits_.batch_tokens || !prefills_in_chunks_)) {
            decode_and_pool(context, chunks, poolers);
        } else {
            for (const auto& [input, pooler] : std::views::zip(batch, poolers)) {
                context.clear(/*wipe=*/false);
                if (!prefill_in_chunks(context, *input, pooler, is_wanted)) return {};
            }
        }
        std::vector<Embedding> embeddings;
        for (Pooler& pooler : poolers) {
            embeddings.push_back(std::move(pooler).finish());
            needs_wipe_ |= !std::ranges::all_of(embeddings.back(), [](float x) { return std::isfinite(x); });
        }
        return embeddings;
    }

private:
    [[nodiscard]] bool is_reranker() const { return traits_.pooling == Pooling::rank; }

    /// Packs the weights, and finds out whether every op is batch-invariant.
    void warm_up() {
        prefills_in_chunks_ = is_causal_ && generates_text(model_) && cleared_context(1).has_memory();
        traits_.takes_images = projector_ != nullptr && prefills_in_chunks_ && !is_reranker();
        const EmbeddingInput zeros{.tokens = Tokens(std::min<size_t>(2, traits_.longest))};
        embed(std::array{&zeros}, [] { return true; });
        traits_.exact = executor_ && executor_->inexact_operations().empty();
        if (executor_ && !traits_.exact) {
            log::warning(
                "llama.cpp computes this model's {}, so embeddings may differ in rounding from batch to "
                "batch",
                executor_->inexact_operations());
        }
    }

    /// Returns a cleared context for `tokens`. It grows with the longest input so far, as one for the model's
    /// limit could take gigabytes.
    EmbeddingContext& cleared_context(size_t tokens) {
        if (!context_ || context_->capacity() < tokens) {
            context_.reset();
            context_.emplace(
                model_,
                parameters(std::bit_ceil(std::max({tokens, traits_.batch_tokens, kSmallestContext}))));
            control_vector_.apply(context_->handle());
        }
        context_->clear(std::exchange(needs_wipe_, false));
        return *context_;
    }

    llama_context_params parameters(size_t capacity) {
        llama_context_params params = LlamaContext::parameters(options_);
        params.embeddings = true;
        params.pooling_type = is_reranker() ? LLAMA_POOLING_TYPE_RANK : LLAMA_POOLING_TYPE_NONE;
        params.attention_type = is_causal_ ? LLAMA_ATTENTION_TYPE_CAUSAL : LLAMA_ATTENTION_TYPE_NON_CAUSAL;
        params.n_ctx = static_cast<uint32_t>(capacity);
        params.n_batch = params.n_ubatch = static_cast<uint32_t>(
            prefills_in_chunks_ ? std::bit_ceil(std::max(
                                      {traits_.batch_tokens, kSmallestContext, options_.max_non_causal_rows}))
                                : capacity);
        params.n_seq_max = static_cast<uint32_t>(traits_.batch_inputs);
        params.type_k = params.type_v = GGML_TYPE_F16;
        params.swa_full = true;  // In a ring buffer, cells would be summed in another order.
        if (executor_) {
            params.n_threads = params.n_threads_batch = 1;
            params.flash_attn_type = LLAMA_FLASH_ATTN_TYPE_ENABLED;
            params.cb_eval = executor::Executor::callback;
            params.cb_eval_user_data = &*executor_;
        } else if (options_.flash_attention) {
            params.flash_attn_type =
                *options_.flash_attention ? LLAMA_FLASH_ATTN_TYPE_ENABLED : LLAMA_FLASH_ATTN_TYPE_DISABLED;
        }
        if (cpu_share_) cpu_share_->adjust(params);
        return params;
    }

    /// Prefills one input in chunks. Returns false if it is no longer wanted.
    bool prefill_in_chunks(EmbeddingContext& context, const EmbeddingInput& input, Pooler& pooler,
                           const std::function<bool()>& is_wanted) {
        kv::Positions positions;
        size_t done = 0;
        const auto prefill_to = [&](size_t end, std::span<const float> rows, bool is_non_causal) {
            const size_t width = rows.size() / std::max(end - done, 1UZ);
            while (done < end && is_wanted()) {
                const size_t count = is_non_causal ? end - done : std::min(traits_.batch_tokens, end - done);
                const Chunk chunk{&input, done, count, &positions, rows.first(count * width), is_non_causal};
                decode_and_pool(context, {&chunk, 1}, {&pooler, 1});
                rows = rows.subspan(count * width);
                done += count;
            }
            return done == end;
        };
        for (const model::ImageRef& image : input.images) {
            for (const auto& [index, tile] : std::views::enumerate(image->tiles)) {
                const TokenSpan rest = TokenSpan(input.tokens).subspan(done);
                const size_t begin =
                    done +
                    static_cast<size_t>(std::ranges::find_if(rest, model::is_image_row) - rest.begin());
                if (!prefill_to(begin, {}, /*is_non_causal=*/false)) return false;
                if (tile.columns > 0) positions.add_grid(begin, tile.size / tile.columns, tile.columns);
                const std::vector<float> rows = projector_->encode(*image, static_cast<size_t>(index), {});
                if (!prefill_to(begin + tile.size, rows, tile.is_non_causal)) return false;
            }
        }
        return prefill_to(input.tokens.size(), {}, /*is_non_causal=*/false);
    }

    /// Decodes `chunks` as one batch, and adds each one's output rows to the pooler of the same index.
    void decode_and_pool(EmbeddingContext& context, std::span<const Chunk> chunks,
                         std::span<Pooler> poolers) {
        const auto decode = [&] { context.decode(chunks, pairs_ ? &*pairs_ : nullptr); };
        try {
            if (executor_) executor_->run(decode);
            if (cpu_share_) cpu_share_->run(decode);
        } catch (...) {
            needs_wipe_ = true;
            throw;
        }
        size_t row = 0;
        for (size_t i = 0; i < chunks.size(); ++i) {
            if (is_reranker()) {
                poolers[i].add({context.scores(i), traits_.width});
            } else {
                for (const size_t end = row + chunks[i].count; row < end; ++row)
                    poolers[i].add({context.state(row), traits_.width});
            }
        }
    }

    const model::Model& model_;
    EngineOptions options_;
    model::Loras loras_;
    model::ControlVector control_vector_;
    model::Projector* projector_;
    bool is_causal_;
    bool prefills_in_chunks_ = false;  ///< If false, an input of any length is one micro-batch.
    bool needs_wipe_ = false;          ///< The last batch failed, or was not finite.
    Traits traits_;
    std::optional<PairInputs> pairs_;
    std::optional<executor::Executor> executor_;  ///< Absent on the llama.cpp engine.
    std::optional<CpuShare> cpu_share_;           ///< Absent on the exact engine.
    std::optional<EmbeddingContext> context_;
};

}  // namespace

std::unique_ptr<Embedder> make_embedder(const model::Model& model, EngineOptions options,
                                        const EmbeddingOptions& embedding) {
    if (options.threads == 0) options.threads = usable_cores();
    if (embedding.is_causal == true && !generates_text(model))
        log::warning("--attention causal has no effect, as this model is an encoder");

    auto embedder = std::make_unique<ModelEmbedder>(model, options, embedding);
    constexpr std::array kPoolings{"no", "mean", "cls", "last", "rank"};
    const Embedder::Traits& traits = embedder->traits();
    log::info("embeddings: {} pooling of up to {} tokens; engine: {}, on {}",
              kPoolings.at(std::to_underlying(traits.pooling)), traits.longest, traits.engine,
              uses_exact_engine(model, options)
                  ? fmt::format("{} threads with {}", options.threads, kernels::current_target().name)
                  : model.placement());
    return embedder;
}

bool generates_text(const model::Model& model) {
    return model::is_autoregressive(model);
}

}  // namespace reprise::engine
