#include <algorithm>
#include <limits>
#include <nlohmann/json.hpp>

#include "server/anthropic/client_tools.h"
#include "server/anthropic/dialect.h"
#include "server/anthropic/options.h"
#include "server/delivery.h"
#include "server/fields/generation.h"
#include "server/fields/guidance.h"
#include "server/fields/limits.h"
#include "server/fields/sampling_fields.h"
#include "server/openai/dialect.h"
#include "server/openai/responses_dialect.h"
#include "server/openai/responses_options.h"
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

void read_chat_request(const Field& body, ChatRequest& request) {
    if (body["audio"]) body["audio"].refuse("is not supported, as the server makes no speech");
    if (std::ranges::contains(body["modalities"].strings(), "audio"))
        body["modalities"].refuse(R"(may have only "text", as the server makes no speech)");
    if (body["web_search_options"])
        body["web_search_options"].refuse(
            "is not supported: search in the client, and offer that in `tools`");
    read_openai_chat(body, request);
    read_verbosity(body["verbosity"], request);
}

ResponsesTools read_response_request(Json& json, const app::LoadedModel& loaded, ResponseRecord& record,
                                     ChatRequest& request) {
    const Json earlier = record.resolve(json);
    ResponsesTools tools = read_responses_input(Field(json), Field(earlier), request);
    record.add_sources(request.conversation());  // Before any turn is dropped, as all are stored.
    read_responses_options(Field(json), loaded, request);
    return tools;
}

void read_messages_request(Json& json, ChatRequest& request) {
    describe_client_tools(json);
    read_anthropic_messages(Field(json), request);
    read_anthropic_options(Field(json), request);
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
    read_chat_request(body, request);
    scheduler::Request settings = read_settings(body, loaded);
    read_logprobs(body, settings);
    OpenAiDialect::Options options = read_openai_options(body, loaded);
    return generate(
        context, http,
        std::make_unique<OpenAiChatDialect>(request.generation(std::move(settings)), read_call_forms(body),
                                            loaded.model.vocabulary(), std::move(options)));
}

HttpResponse post_chat_input_tokens(RequestContext& context, const HttpRequest& http) {
    auto [json, body, loaded, request] = ParsedChat(context, http);
    read_chat_request(body, request);
    return count_of(request);
}

HttpResponse post_apply_template(RequestContext& context, const HttpRequest& http) {
    auto [json, body, loaded, request] = ParsedChat(context, http);
    read_chat_request(body, request);
    return string_response("prompt", request.preview().text);
}

HttpResponse post_response(RequestContext& context, const HttpRequest& http) {
    ResponseRecord record(context.documents.store().responses(), http.tenant);
    auto [json, body, loaded, request] = ParsedChat(context, http);
    ResponsesTools tools = read_response_request(json, loaded, record, request);
    scheduler::Request settings = read_settings(body, loaded);
    read_responses_logprobs(body, settings);
    ChatGeneration generation = single_generation(request, std::move(settings));
    return generate(context, http,
                    make_responses_dialect(std::move(generation), std::move(tools), std::move(record), json,
                                           http, loaded));
}

HttpResponse post_response_input_tokens(RequestContext& context, const HttpRequest& http) {
    ResponseRecord record(context.documents.store().responses(), http.tenant);
    auto [json, body, loaded, request] = ParsedChat(context, http);
    read_response_request(json, loaded, record, request);
    return count_of(request);
}

HttpResponse post_message(RequestContext& context, const HttpRequest& http) {
    auto [json, body, loaded, request] = ParsedChat(context, http);
    read_messages_request(json, request);
    scheduler::Request settings = read_settings(body, loaded);
    read_reasoning_budget(body["thinking"]["budget_tokens"], settings.sampling.reasoning);
    settings.stop.append_range(read_phrases(body["stop_sequences"]));
    return generate(context, http,
                    make_anthropic_dialect(single_generation(request, std::move(settings)), loaded));
}

HttpResponse post_message_count_tokens(RequestContext& context, const HttpRequest& http) {
    auto [json, body, loaded, request] = ParsedChat(context, http);
    read_messages_request(json, request);
    return {.json = to_text({{"input_tokens", request.count_tokens()}})};
}

}  // namespace reprise::server
