#include <limits>
#include <nlohmann/json.hpp>

#include "server/anthropic/dialect.h"
#include "server/delivery.h"
#include "server/fields/generation.h"
#include "server/fields/limits.h"
#include "server/fields/sampling_fields.h"
#include "server/openai/dialect.h"
#include "server/openai/responses_dialect.h"
#include "server/routes.h"

namespace reprise::server {
namespace {

constexpr size_t kDefaultTopLogprobs = 20;

/// A request's body, the model that it names and its conversation. They refer to each other, so this must not
/// be moved.
struct ParsedChat {
    ParsedChat(RequestContext& context, const HttpRequest& http)
        : json(parse_chat_body(http.body)),
          body(json),
          loaded(context.model_for(body)),
          request(body, context, http) {}

    Json json;
    Field body;
    const app::LoadedModel& loaded;
    ChatRequest request;
};

void read_logprobs(const Field& body, scheduler::Request& settings) {
    const Field top = body["top_logprobs"];
    if (body["logprobs"].boolean_or(false)) {
        settings.top_logprobs = top ? static_cast<size_t>(top.integer(0, std::numeric_limits<int32_t>::max()))
                                    : kDefaultTopLogprobs;
    } else if (top) {
        top.refuse("needs `logprobs` to be true");
    }
}

ChatGeneration single_generation(ChatRequest& request, scheduler::Request settings) {
    ChatGeneration made = request.generation(std::move(settings));
    made.generation.copies = 1;
    return made;
}

HttpResponse count_of(ChatRequest& request) {
    return {.json = to_text({{"object", "response.input_tokens"}, {"input_tokens", request.count_tokens()}})};
}

}  // namespace

HttpResponse post_chat_completion(RequestContext& context, const HttpRequest& http) {
    auto [json, body, loaded, request] = ParsedChat(context, http);
    read_openai_chat(body, request);
    scheduler::Request settings = read_settings(body, loaded);
    read_logprobs(body, settings);
    OpenAiDialect::Options options = read_openai_options(body, loaded);
    return generate(context, http,
                    std::make_unique<OpenAiChatDialect>(request.generation(std::move(settings)),
                                                        loaded.model.vocabulary(), std::move(options)));
}

HttpResponse post_chat_input_tokens(RequestContext& context, const HttpRequest& http) {
    auto [json, body, loaded, request] = ParsedChat(context, http);
    read_openai_chat(body, request);
    return count_of(request);
}

HttpResponse post_apply_template(RequestContext& context, const HttpRequest& http) {
    auto [json, body, loaded, request] = ParsedChat(context, http);
    read_openai_chat(body, request);
    return string_response("prompt", request.preview().text);
}

HttpResponse post_response(RequestContext& context, const HttpRequest& http) {
    auto [json, body, loaded, request] = ParsedChat(context, http);
    ResponsesTools tools = read_responses_input(body, request);
    if (body["background"].boolean_or(false))
        body["background"].refuse("is not supported: ask for a `stream`");
    ChatGeneration generation = single_generation(request, read_settings(body, loaded));
    return generate(context, http,
                    make_responses_dialect(std::move(generation), std::move(tools), json, loaded));
}

HttpResponse post_response_input_tokens(RequestContext& context, const HttpRequest& http) {
    auto [json, body, loaded, request] = ParsedChat(context, http);
    read_responses_input(body, request);
    return count_of(request);
}

HttpResponse post_message(RequestContext& context, const HttpRequest& http) {
    auto [json, body, loaded, request] = ParsedChat(context, http);
    read_anthropic_messages(body, request);
    scheduler::Request settings = read_settings(body, loaded);
    read_reasoning_budget(body["thinking"]["budget_tokens"], settings.sampling.reasoning);
    settings.stop.append_range(read_phrases(body["stop_sequences"]));
    return generate(context, http,
                    make_anthropic_dialect(single_generation(request, std::move(settings)), loaded));
}

HttpResponse post_message_count_tokens(RequestContext& context, const HttpRequest& http) {
    auto [json, body, loaded, request] = ParsedChat(context, http);
    read_anthropic_messages(body, request);
    return {.json = to_text({{"input_tokens", request.count_tokens()}})};
}

}  // namespace reprise::server
