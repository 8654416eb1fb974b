#include <nlohmann/json.hpp>

#include <algorithm>
#include <ranges>

#include "base/base64.h"
#include "base/error.h"
#include "engine/embedding/rerank_input.h"
#include "scheduler/embedding_queue.h"
#include "server/embeddings.h"
#include "server/fields/limits.h"
#include "server/http/json.h"
#include "server/http/json_writer.h"
#include "server/routes.h"

namespace reprise::server {
namespace {

using engine::Embedding;
using engine::EmbeddingInput;
using engine::Pooling;

void require_reranker(const app::LoadedModel& loaded) {
    if (loaded.embeddings != nullptr && loaded.embeddings->traits().pooling == Pooling::rank) return;
    throw Error(
        ErrorKind::unsupported,
        "this server does not rerank: start it with --reranking and a model that has a classifier, such "
        "as -hf cross-encoder/ms-marco-MiniLM-L6-v2");
}

/// `truncate` is a boolean as for Ollama and TEI, or names the end to drop as for Cohere. The other two
/// fields are vLLM's.
EmbeddingOptions read_truncation(const Field& body) {
    EmbeddingOptions options;
    const Field side = body[body["truncation_side"] ? "truncation_side" : "truncation_direction"];
    const std::string from = side.string_or("right");
    const bool is_left = from == "left" || from == "Left";
    if (!is_left && from != "right" && from != "Right") side.refuse(R"(must be "left" or "right")");
    const Truncation chosen = is_left ? Truncation::keep_end : Truncation::keep_start;

    if (const Field truncate = body["truncate"]; !truncate.is_string()) {
        if (truncate.boolean_or(false)) options.truncation = chosen;
    } else if (truncate.string() == "START" || truncate.string() == "END") {
        options.truncation = truncate.string() == "START" ? Truncation::keep_end : Truncation::keep_start;
    } else if (truncate.string() != "NONE") {
        truncate.refuse(R"(must be true, false, "START", "END" or "NONE")");
    }
    if (const Field most = body["truncate_prompt_tokens"]) {
        options.truncation = chosen;
        if (most.integer() != -1) options.max_tokens = static_cast<size_t>(most.integer(1));
    }
    return options;
}

/// What the replies in OpenAI's and Jina's shapes begin with.
Json list_head(const app::LoadedModel& loaded, const Field& body, size_t tokens) {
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

HttpResponse reply_with_embeddings(RequestContext& context, const HttpRequest& request, bool is_openai) {
    const Json json = parse_body(request.body);
    const Field body(json);
    const app::LoadedModel& loaded = context.model_for(body);
    const bool has_content = !body["input"] && body["content"];
    const bool is_base64 = wants_base64(body["encoding_format"]);
    EmbeddingOptions options = read_truncation(body);
    const Field norm = body["embd_normalize"];
    options.norm = norm ? static_cast<int32_t>(norm.integer(engine::kNoNorm, INT32_MAX))
                        : loaded.defaults.embedding_norm;
    options.needs_pooling = is_openai;

    Embeddings embeddings = embed(loaded, request, body, body[has_content ? "content" : "input"], options);
    Json head = list_head(loaded, body, embeddings.tokens);
    // As on `llama-server`, "content" gets the native shape on any route.
    if (!is_openai || has_content) {
        return json_response(
            [all = std::move(embeddings.vectors), width = embeddings.width](JsonWriter& writer) {
                return writer.array(
                    all.size(), [&](size_t index) { return native_item(index, all[index], width, writer); });
            });
    }
    return json_response([head = std::move(head), all = std::move(embeddings.vectors),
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
    return reply_with_embeddings(context, request, /*is_openai=*/false);
}

HttpResponse post_openai_embeddings(RequestContext& context, const HttpRequest& request) {
    return reply_with_embeddings(context, request, /*is_openai=*/true);
}

HttpResponse post_rerank(RequestContext& context, const HttpRequest& request) {
    const Json json = parse_body(request.body);
    const Field body(json);
    const app::LoadedModel& loaded = context.model_for(body);
    require_reranker(loaded);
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

    const EmbeddingOptions options = read_truncation(body);
    if (query.is_string()) require_rough_fit(query, {}, loaded);
    const Tokens frame = engine::format_pair(loaded.model, query.string(), "").tokens;
    std::vector<EmbeddingInput> passages;
    size_t tokens = 0;
    for (const Field& document : documents) {
        if (document.is_string()) require_rough_fit(document, options, loaded);
        limit_text(document, document.string().size());
        passages.push_back(engine::format_pair(loaded.model, query.string(), document.string()));
        fit_passage(passages.back(), frame, options, document, " together with the query", loaded);
        limit_tokens(list, tokens += passages.back().tokens.size());
    }
    Json reply = list_head(loaded, body, tokens);
    Json& results = reply["results"] = Json::array();
    const std::vector<Embedding> scores = embed_passages(passages, loaded, request, body);
    for (const size_t index : best_of(scores, count)) {
        results.push_back({{"index", index}, {is_tei ? "score" : "relevance_score", scores[index].front()}});
        if (returns_text) results.back()["text"] = documents[index].string();
    }
    return json_response(
        [made = std::move(is_tei ? results : reply)](JsonWriter& /*writer*/) { return Json(made); });
}

}  // namespace reprise::server
