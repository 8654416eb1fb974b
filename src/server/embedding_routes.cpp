#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <ranges>

#include "app/context_limit.h"
#include "base/base64.h"
#include "base/error.h"
#include "engine/embedding/pooling.h"
#include "engine/embedding/rerank_input.h"
#include "scheduler/adapter_scales.h"
#include "scheduler/embedding_queue.h"
#include "server/fields/generation.h"
#include "server/fields/image_prompts.h"
#include "server/fields/limits.h"
#include "server/fields/prompt_fields.h"
#include "server/http/json.h"
#include "server/http/json_writer.h"
#include "server/routes.h"

namespace reprise::server {
namespace {

using engine::Embedding;
using engine::EmbeddingInput;
using engine::Pooling;

constexpr size_t kMaxPassages = 16'384;
/// The limit on all the numbers in a request's embeddings, which are held in memory until the last is
/// computed.
constexpr size_t kMaxNumbers = 16'777'216;

scheduler::EmbeddingQueue& queue_to_embed(const app::LoadedModel& loaded) {
    if (loaded.embeddings == nullptr)
        throw Error(ErrorKind::unsupported, "this server gives no embeddings: start it with --embeddings");
    if (loaded.embeddings->traits().pooling == Pooling::rank) {
        throw Error(
            ErrorKind::unsupported,
            "this server gives scores and no embeddings: use /v1/rerank, or start it with --embeddings "
            "and another --pooling");
    }
    return *loaded.embeddings;
}

scheduler::EmbeddingQueue& queue_to_rank(const app::LoadedModel& loaded) {
    if (loaded.embeddings != nullptr && loaded.embeddings->traits().pooling == Pooling::rank)
        return *loaded.embeddings;
    throw Error(
        ErrorKind::unsupported,
        "this server does not rerank: start it with --reranking and a model that has a classifier, such "
        "as -hf cross-encoder/ms-marco-MiniLM-L6-v2");
}

/// Refuses an input of too many tokens. `counted` says what the count includes besides `field`.
void require_fit(size_t tokens, const Field& field, std::string_view counted,
                 const app::LoadedModel& loaded) {
    if (tokens == 0) field.refuse("is empty: give at least one token");
    const size_t longest = loaded.embeddings->traits().longest;
    if (tokens <= longest) return;
    field.refuse(fmt::format(
        "is too large: it has {} tokens{}, and the limit is {}; split it into shorter texts{}", tokens,
        counted, longest, longest < loaded.model.trained_context() ? ", or raise -c" : ""));
}

/// Refuses a text that is far too long without tokenizing all of it.
void require_rough_fit(const Field& field, const app::LoadedModel& loaded) {
    const std::optional<size_t> tokens =
        app::estimate_excess(loaded.model.vocabulary(), texts_of(field), loaded.embeddings->traits().longest);
    if (tokens) require_fit(*tokens, field, " or so", loaded);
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

void choose_adapters(const app::LoadedModel& loaded, const std::string& tenant, const Field& body,
                     std::span<EmbeddingInput> passages) {
    const AdapterSet adapters = loaded.scheduler.adapters().resolve(tenant, read_scales(body["lora"]));
    for (EmbeddingInput& passage : passages) passage.adapters = adapters;
}

/// What the replies in OpenAI's and Jina's shapes begin with.
Json list_head(const app::LoadedModel& loaded, const Field& body, std::span<const EmbeddingInput> passages) {
    size_t tokens = 0;
    for (const EmbeddingInput& passage : passages) tokens += passage.tokens.size();
    return {{"model", body["model"] ? read_phrase(body["model"]) : loaded.name},
            {"object", "list"},
            {"usage", {{"prompt_tokens", tokens}, {"total_tokens", tokens}}}};
}

bool wants_base64(const Field& format) {
    if (!format || format.string() == "float") return false;
    if (format.string() != "base64") format.refuse(R"(must be "float" or "base64")");
    return true;
}

Json openai_item(size_t index, const Embedding& embedding, bool is_base64) {
    const std::string_view bytes(reinterpret_cast<const char*>(embedding.data()),
                                 embedding.size() * sizeof(float));
    Json item{{"embedding", is_base64 ? Json(base64::encode(bytes)) : Json(embedding)},
              {"index", index},
              {"object", "embedding"}};
    if (is_base64) item["encoding_format"] = "base64";
    return item;
}

Json native_item(size_t index, const Embedding& embedding, size_t width, JsonWriter& writer) {
    const auto row = [&embedding, width](size_t at) {
        return Json(Embedding(std::from_range, std::span(embedding).subspan(at * width, width)));
    };
    return {{"index", index}, {"embedding", writer.array(embedding.size() / width, row)}};
}

std::vector<EmbeddingInput> read_embedding_inputs(const Field& input, const app::LoadedModel& loaded) {
    const engine::Embedder::Traits& traits = loaded.embeddings->traits();
    std::vector<EmbeddingInput> passages;
    size_t tokens = 0;
    for (const Field& text : list_prompts(input, kMaxPassages)) {
        require_rough_fit(text, loaded);
        Tokens& own = passages.emplace_back(read_embedding_input(text, loaded)).tokens;
        own.shrink_to_fit();
        require_fit(own.size(), text, "", loaded);
        limit_tokens(input, tokens += own.size());
        if ((traits.pooling == Pooling::none ? tokens : passages.size()) * traits.width > kMaxNumbers) {
            input.refuse(fmt::format("needs more than {} vectors of {} numbers: send less at once",
                                     kMaxNumbers / traits.width, traits.width));
        }
    }
    return passages;
}

HttpResponse embed(RequestContext& context, const HttpRequest& request, bool is_openai) {
    const Json json = parse_body(request.body);
    const Field body(json);
    const app::LoadedModel& loaded = context.model_for(body);
    scheduler::EmbeddingQueue& queue = queue_to_embed(loaded);
    const bool is_pooled = queue.traits().pooling != Pooling::none;
    if (is_openai && !is_pooled) {
        throw Error(ErrorKind::invalid,
                    "this route gives one vector for a text, and the pooling is none: start the server with "
                    "--pooling mean, cls or last, or use /embeddings");
    }
    const bool has_content = !body["input"] && body["content"];
    const Field input = body[has_content ? "content" : "input"];
    if (!input) input.refuse("is missing: give a text, an array of token ids, or a list of those");
    const bool is_base64 = wants_base64(body["encoding_format"]);
    const Field norm_field = body["embd_normalize"];
    const int32_t norm = norm_field ? static_cast<int32_t>(norm_field.integer(engine::kNoNorm, INT32_MAX))
                                    : loaded.defaults.embedding_norm;

    std::vector<EmbeddingInput> passages = read_embedding_inputs(input, loaded);
    choose_adapters(loaded, request.tenant, body, passages);

    Json head = list_head(loaded, body, passages);
    std::vector<Embedding> embeddings = queue.embed(passages, request.connected, request.tenant);
    if (is_pooled) {
        for (Embedding& embedding : embeddings) engine::normalize(embedding, norm);
    }
    // As on `llama-server`, "content" gets the native shape on any route.
    if (!is_openai || has_content) {
        return json_response([all = std::move(embeddings), width = queue.traits().width](JsonWriter& writer) {
            return writer.array(all.size(),
                                [&](size_t index) { return native_item(index, all[index], width, writer); });
        });
    }
    return json_response([head = std::move(head), all = std::move(embeddings),
                          is_base64](JsonWriter& writer) {
        Json reply = head;
        reply["data"] =
            writer.array(all.size(), [&](size_t index) { return openai_item(index, all[index], is_base64); });
        return reply;
    });
}

/// The indexes of the best `count`, best first. A passage's first score is its relevance.
std::vector<size_t> best_of(std::span<const Embedding> scores, size_t count) {
    std::vector<size_t> generation(std::from_range, std::views::iota(size_t{0}, scores.size()));
    std::ranges::stable_sort(generation, std::greater(), [&](size_t index) { return scores[index].front(); });
    generation.resize(std::min(count, generation.size()));
    return generation;
}

}  // namespace

HttpResponse post_embeddings(RequestContext& context, const HttpRequest& request) {
    return embed(context, request, /*is_openai=*/false);
}

HttpResponse post_openai_embeddings(RequestContext& context, const HttpRequest& request) {
    return embed(context, request, /*is_openai=*/true);
}

HttpResponse post_rerank(RequestContext& context, const HttpRequest& request) {
    const Json json = parse_body(request.body);
    const Field body(json);
    const app::LoadedModel& loaded = context.model_for(body);
    scheduler::EmbeddingQueue& queue = queue_to_rank(loaded);
    const bool is_tei = static_cast<bool>(body["texts"]);
    const Field query = body["query"];
    const Field list = body[is_tei && !body["documents"] ? "texts" : "documents"];
    if (!list.is_array() || list.is_blank()) list.refuse("must be an array of one or more strings");
    const std::vector<Field> documents = at_most(kMaxPassages, list);
    const size_t count = body["top_n"] ? static_cast<size_t>(body["top_n"].integer(0)) : documents.size();
    const bool returns_text = is_tei && body["return_text"].boolean_or(false);
    if (returns_text) {
        size_t bytes = 0;
        for (const Field& document : documents) limit_text(list, bytes += document.string().size());
    }

    std::vector<EmbeddingInput> passages;
    size_t tokens = 0;
    for (const Field& document : documents) {
        for (const Field& text : {query, document}) {
            if (text.is_string()) require_rough_fit(text, loaded);
        }
        passages.push_back(engine::format_pair(loaded.model, query.string(), document.string()));
        require_fit(passages.back().tokens.size(), document, " together with the query", loaded);
        limit_tokens(list, tokens += passages.back().tokens.size());
    }
    choose_adapters(loaded, request.tenant, body, passages);
    Json reply = list_head(loaded, body, passages);
    Json& results = reply["results"] = Json::array();
    const std::vector<Embedding> scores = queue.embed(passages, request.connected, request.tenant);
    for (const size_t index : best_of(scores, count)) {
        results.push_back({{"index", index}, {is_tei ? "score" : "relevance_score", scores[index].front()}});
        if (returns_text) results.back()["text"] = documents[index].string();
    }
    return json_response(
        [made = std::move(is_tei ? results : reply)](JsonWriter& /*writer*/) { return Json(made); });
}

}  // namespace reprise::server
