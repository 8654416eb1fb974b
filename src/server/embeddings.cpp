#include "server/embeddings.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>
#include <utility>

#include "app/context_limit.h"
#include "base/error.h"
#include "scheduler/adapter_scales.h"
#include "scheduler/embedding_queue.h"
#include "server/fields/foreign_tokens.h"
#include "server/fields/generation.h"
#include "server/fields/image_prompts.h"
#include "server/fields/limits.h"
#include "server/fields/prompt_fields.h"

namespace reprise::server {
namespace {

using engine::EmbeddingInput;
using engine::Pooling;

/// The limit on all the numbers in a request's embeddings, which are held in memory until the last is
/// computed.
constexpr size_t kMaxNumbers = 16'777'216;

void require_embedder(const app::LoadedModel& loaded, bool needs_pooling) {
    if (loaded.embeddings == nullptr && loaded.is_one_of_many) {
        throw Error(ErrorKind::unsupported,
                    fmt::format("{:?} gives no embeddings: name a model that GET /v1/models lists with the "
                                "capability `embedding`, or give this one --embeddings",
                                loaded.name));
    }
    if (loaded.embeddings == nullptr)
        throw Error(ErrorKind::unsupported, "this server gives no embeddings: start it with --embeddings");
    if (loaded.embeddings->traits().pooling == Pooling::rank) {
        throw Error(
            ErrorKind::unsupported,
            "this server gives scores and no embeddings: use /v1/rerank, or start it with --embeddings "
            "and another --pooling");
    }
    if (needs_pooling && loaded.embeddings->traits().pooling == Pooling::none) {
        throw Error(ErrorKind::invalid,
                    "this route gives one vector for a text, and the pooling is none: start the server with "
                    "--pooling mean, cls or last, or use /embeddings");
    }
}

void require_fit(size_t tokens, const Field& field, std::string_view counted,
                 const app::LoadedModel& loaded) {
    if (tokens == 0) field.refuse("is empty: give at least one token");
    const size_t longest = loaded.embeddings->traits().longest;
    if (tokens <= longest) return;
    field.refuse(fmt::format(
        "is too large: it has {} tokens{}, and the limit is {}; set `truncate`, or split it into shorter "
        "texts{}",
        tokens, counted, longest, longest < loaded.model.trained_context() ? ", or raise -c" : ""));
}

/// Drops tokens of the text, which lies between the two ends that `passage` has in common with `frame`.
void truncate_passage(EmbeddingInput& passage, TokenSpan frame, size_t limit, Truncation truncation) {
    Tokens& tokens = passage.tokens;
    if (tokens.size() <= limit) return;
    const ptrdiff_t head = std::ranges::mismatch(frame, tokens).in1 - frame.begin();
    const auto end = frame.subspan(static_cast<size_t>(head)) | std::views::reverse;
    const ptrdiff_t tail = std::ranges::mismatch(end, tokens | std::views::reverse).in1 - end.begin();
    // At least one token of the text stays.
    const ptrdiff_t excess = std::ssize(tokens) - std::max(static_cast<ptrdiff_t>(limit), head + tail + 1);
    if (excess <= 0) return;
    const auto first =
        truncation == Truncation::keep_end ? tokens.begin() + head : tokens.end() - tail - excess;
    tokens.erase(first, first + excess);
    passage.second_part -= std::min(passage.second_part, static_cast<size_t>(excess));
}

/// A text, token ids, or a prompt with images as /completion takes it.
EmbeddingInput read_embedding_input(const Field& input, const app::LoadedModel& loaded) {
    const model::Vocabulary& vocabulary = loaded.model.vocabulary();
    if (!input.is_object() || input["multimodal_data"].is_blank())
        return {.tokens = read_tokens(input.is_object() ? input["prompt_string"] : input, vocabulary,
                                      {.add = true})};
    if (loaded.projector != nullptr && !loaded.embeddings->traits().takes_images)
        input["multimodal_data"].refuse("cannot be embedded with non-causal attention: send text alone");
    chat::Prompt prompt = read_prompt_with_images(input, input["image_data"], {}, loaded);
    // A prompt is opened by the model's BOS, but not closed by its EOS.
    prompt.tokens.append_range(vocabulary.tokenize("", {.add = true}) |
                               std::views::drop(vocabulary.tokenize_prompt("", {}).size()));
    return {.tokens = std::move(prompt.tokens), .images = std::move(prompt.images)};
}

std::vector<EmbeddingInput> read_embedding_inputs(const Field& input, const EmbeddingOptions& options,
                                                  const app::LoadedModel& loaded) {
    const engine::Embedder::Traits& traits = loaded.embeddings->traits();
    std::vector<EmbeddingInput> passages;
    size_t tokens = 0;
    const Tokens frame = loaded.model.vocabulary().tokenize("", {.add = true});
    const std::vector<Field> texts = list_prompts(input, kMaxPassages);
    // The clients that send foreign ids use OpenAI's route. The native one takes any.
    if (options.needs_pooling) refuse_foreign_tokens(input, texts, loaded.model.vocabulary());
    for (const Field& text : texts) {
        require_rough_fit(text, options, loaded);
        EmbeddingInput& passage = passages.emplace_back(read_embedding_input(text, loaded));
        fit_passage(passage, frame, options, text, "", loaded);
        limit_tokens(input, tokens += passage.tokens.size());
        if ((traits.pooling == Pooling::none ? tokens : passages.size()) * traits.width > kMaxNumbers) {
            input.refuse(fmt::format("needs more than {} vectors of {} numbers: send less at once",
                                     kMaxNumbers / traits.width, traits.width));
        }
    }
    return passages;
}

/// Keeps the first `kept` numbers of each row of `width`.
engine::Embedding shortened(const engine::Embedding& rows, size_t width, size_t kept) {
    return {std::from_range, rows | std::views::chunk(width) | std::views::transform(std::views::take(kept)) |
                                 std::views::join};
}

}  // namespace

Embeddings embed(const app::LoadedModel& loaded, const HttpRequest& http, const Field& body,
                 const Field& input, const EmbeddingOptions& options) {
    require_embedder(loaded, options.needs_pooling);
    if (!input) input.refuse("is missing: give a text, an array of token ids, or a list of those");
    const engine::Embedder::Traits& traits = loaded.embeddings->traits();
    Embeddings result{.width = traits.width};
    if (const Field dimensions = body["dimensions"])
        result.width = static_cast<size_t>(dimensions.integer(1, static_cast<int64_t>(traits.width)));

    std::vector<EmbeddingInput> passages = read_embedding_inputs(input, options, loaded);
    for (const EmbeddingInput& passage : passages) result.tokens += passage.tokens.size();
    result.vectors = embed_passages(passages, loaded, http, body);
    for (engine::Embedding& vector : result.vectors) {
        if (result.width < traits.width) vector = shortened(vector, traits.width, result.width);
        if (traits.pooling != Pooling::none) engine::normalize(vector, options.norm);
    }
    return result;
}

void require_rough_fit(const Field& text, const EmbeddingOptions& options, const app::LoadedModel& loaded) {
    if (options.truncation != Truncation::none) return;
    const std::optional<size_t> tokens =
        app::estimate_excess(loaded.model.vocabulary(), texts_of(text), loaded.embeddings->traits().longest);
    if (tokens) require_fit(*tokens, text, " or so", loaded);
}

void fit_passage(EmbeddingInput& passage, TokenSpan frame, const EmbeddingOptions& options,
                 const Field& field, std::string_view counted, const app::LoadedModel& loaded) {
    const size_t limit = std::min(loaded.embeddings->traits().longest, options.max_tokens.value_or(SIZE_MAX));
    if (options.truncation != Truncation::none && passage.images.empty())
        truncate_passage(passage, frame, limit, options.truncation);
    passage.tokens.shrink_to_fit();
    require_fit(passage.tokens.size(), field, counted, loaded);
}

std::vector<engine::Embedding> embed_passages(std::span<EmbeddingInput> passages,
                                              const app::LoadedModel& loaded, const HttpRequest& http,
                                              const Field& body) {
    const AdapterSet adapters = loaded.scheduler.adapters().resolve(http.tenant, read_scales(body["lora"]));
    for (EmbeddingInput& passage : passages) passage.adapters = adapters;
    return loaded.embeddings->embed(passages, http.connected, http.tenant);
}

}  // namespace reprise::server
