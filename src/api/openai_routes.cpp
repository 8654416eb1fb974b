#include <limits>
#include <nlohmann/json.hpp>

#include "api/generation.h"
#include "api/openai_dialect.h"
#include "api/routes.h"

namespace reprise::api {
namespace {

constexpr size_t kDefaultTopLogprobs = 20;

chat::Role read_role(const Field& field) {
    using enum chat::Role;
    if (field.string() == "developer") return system;
    for (const chat::Role role : {system, user, assistant, tool}) {
        if (field.string() == chat::name(role)) return role;
    }
    field.refuse("must be system, developer, user, assistant or tool");
}

std::string read_content(const Field& field) {
    if (field.is_string()) return field.string();
    if (!field.is_array()) field.refuse("must be a string, or an array of text parts");
    std::string text;
    for (const Field& part : field.elements()) {
        if (part["type"].string() != "text")
            part["type"].refuse("must be \"text\": no other content is supported");
        if (!text.empty()) text += '\n';
        text += part["text"].string();
    }
    return text;
}

chat::Message read_message(const Field& message) {
    const chat::Role role = read_role(message["role"]);
    if (!message["tool_calls"].is_blank()) message["tool_calls"].refuse("is not supported: leave it out");
    return {.role = role, .content = read_content(message["content"])};
}

chat::Rendering read_conversation(const Field& body, const Backend& backend, const Attachments& attachments) {
    if (!body["tools"].is_blank()) body["tools"].refuse("is not supported: leave it out");
    std::vector<chat::Message> messages;
    for (const Field& message : body["messages"].elements()) messages.push_back(read_message(message));
    if (messages.empty()) body["messages"].refuse("is empty: give at least one message");
    return chat::render_chat(backend.chat_template, std::move(messages), attachments.texts);
}

scheduler::Request read_chat_settings(const Field& body, const Backend& backend) {
    if (const Field type = body["response_format"]["type"]; type && type.string() != "text") {
        type.refuse("must be \"text\": no other format is supported");
    }
    scheduler::Request request = read_settings(body, backend);
    const Field top = body["top_logprobs"];
    if (body["logprobs"].boolean_or(false)) {
        request.top_logprobs = top ? static_cast<size_t>(top.integer(0, std::numeric_limits<int32_t>::max()))
                                   : kDefaultTopLogprobs;
    } else if (top) {
        top.refuse("needs `logprobs` to be true");
    }
    return request;
}

std::unique_ptr<Dialect> make_dialect(OpenAiDialect::Form form, Order order, const Field& body,
                                      const Backend& backend) {
    OpenAiDialect::Options options{
        .form = form,
        .model_name = backend.model_name,
        .include_usage = body["stream_options"]["include_usage"].boolean_or(false)};
    return std::make_unique<OpenAiDialect>(std::move(order), backend.model.vocabulary(), std::move(options));
}

}  // namespace

HttpResponse post_chat_completion(const Backend& backend, const HttpRequest& request) {
    const Json json = parse_body(request.body);
    const Field body(json);
    const engine::Vocabulary& vocabulary = backend.model.vocabulary();
    scheduler::Request wanted = read_chat_settings(body, backend);
    const Attachments attachments = read_attachments(body, backend, request.tenant);
    set_prompt(wanted, chat::tokenize(vocabulary, read_conversation(body, backend, attachments)),
               attachments);
    Order order = read_order(body, {std::move(wanted)});
    return generate(backend, request,
                    make_dialect(OpenAiDialect::Form::chat, std::move(order), body, backend));
}

HttpResponse post_text_completion(const Backend& backend, const HttpRequest& request) {
    const Json json = parse_body(request.body);
    const Field body(json);
    if (body["echo"].boolean_or(false)) body["echo"].refuse("is not supported: leave it out");
    if (!body["suffix"].is_blank()) body["suffix"].refuse("is not supported: leave it out");
    Order order = read_completion_order(body, backend, request.tenant);
    if (const Field best_of = body["best_of"]; best_of && std::cmp_greater(best_of.integer(1), order.copies))
        best_of.refuse("is not supported: ask for `n` answers, and choose among them");
    return generate(backend, request,
                    make_dialect(OpenAiDialect::Form::text, std::move(order), body, backend));
}

HttpResponse post_apply_template(const Backend& backend, const HttpRequest& request) {
    const Json json = parse_body(request.body);
    const Field body(json);
    const Attachments attachments = read_attachments(body, backend, request.tenant);
    return {.json = to_text({{"prompt", read_conversation(body, backend, attachments).text}})};
}

}  // namespace reprise::api
