#include <nlohmann/json.hpp>
#include <utility>

#include "server/delivery.h"
#include "server/embeddings.h"
#include "server/http/json_writer.h"
#include "server/ollama/dialect.h"
#include "server/ollama/exchange.h"
#include "server/ollama/request.h"
#include "server/routes.h"

namespace reprise::server::ollama {
namespace {

HttpResponse load_or_unload(RequestContext& context, ReplyShape shape, Exchange& exchange) {
    const char* done_reason = exchange.load_or_unload(context);
    return {.json = line_of(empty_reply(shape, exchange, done_reason))};
}

HttpResponse deliver(RequestContext& context, const HttpRequest& http, const Field& body, Generation asked,
                     const Exchange& exchange) {
    asked.chat.generation.copies = 1;
    asked.chat.generation.stream = body["stream"].boolean_or(true);
    HttpResponse response = generate(
        context, http, make_dialect(std::move(asked), exchange, context.lease()->model.vocabulary()));
    response.stream_type = kNdjson;
    return response;
}

}  // namespace

HttpResponse post_chat(RequestContext& context, const HttpRequest& http) {
    const Json json = parse_chat_body(http.body);
    const Field body(json);
    Exchange exchange(body);
    if (body["messages"].is_blank()) return load_or_unload(context, ReplyShape::chat, exchange);
    exchange.lease(context);
    return deliver(context, http, body, read_chat(body, context, http), exchange);
}

HttpResponse post_generate(RequestContext& context, const HttpRequest& http) {
    const Json json = parse_body(http.body);
    const Field body(json);
    Exchange exchange(body);
    if (body["prompt"].is_blank() && body["suffix"].is_blank() && body["images"].is_blank())
        return load_or_unload(context, ReplyShape::generate, exchange);
    exchange.lease(context);
    return deliver(context, http, body, read_generate(body, context, http), exchange);
}

HttpResponse post_embed(RequestContext& context, const HttpRequest& http) {
    const Json json = parse_body(http.body);
    const Field body(json);
    Exchange exchange(body);
    Embeddings made{};
    if (body["input"].is_blank()) {
        exchange.load_or_unload(context);
    } else {
        const Truncation truncation =
            body["truncate"].boolean_or(true) ? Truncation::keep_start : Truncation::none;
        made = embed(exchange.lease(context), http, body, body["input"], {.truncation = truncation});
    }
    Json head = {{"model", exchange.model()}, {"prompt_eval_count", made.tokens}};
    head.update(exchange.durations());
    return json_response([head = std::move(head), all = std::move(made.vectors)](JsonWriter& writer) {
        Json reply = head;
        reply["embeddings"] = writer.array(all.size(), [&](size_t index) { return Json(all[index]); });
        return reply;
    });
}

HttpResponse post_embeddings(RequestContext& context, const HttpRequest& http) {
    const Json json = parse_body(http.body);
    const Field body(json);
    Exchange exchange(body);
    engine::Embedding embedding;
    if (const Field prompt = body["prompt"]; prompt.string_or("").empty()) {
        exchange.load_or_unload(context);
    } else {
        embedding =
            embed(exchange.lease(context), http, body, prompt, {.norm = engine::kNoNorm}).vectors.front();
    }
    return {.json = to_text({{"embedding", embedding}})};
}

}  // namespace reprise::server::ollama
