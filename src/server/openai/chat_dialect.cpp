#include <algorithm>
#include <nlohmann/json.hpp>

#include "server/attribution_json.h"
#include "server/openai/dialect.h"
#include "server/reply_parts.h"

namespace reprise::server {
namespace {

using chat::ParsedReply;
using Step = ParsedReply::Change::Step;

CallForm form_of(const ParsedReply::Block& call, const CallForms& forms) {
    const auto found = forms.find(call.name);
    return found == forms.end() ? CallForm::function : found->second;
}

Json call_json(const ParsedReply::Block& call, const std::string& arguments, CallForm form) {
    if (form == CallForm::custom) {
        return {{"id", call.id},
                {"type", "custom"},
                {"custom", {{"name", call.name}, {"input", custom_tool_input(arguments)}}}};
    }
    return {
        {"id", call.id}, {"type", "function"}, {"function", {{"name", call.name}, {"arguments", arguments}}}};
}

/// Puts a call, or a delta of one, where a message has calls of its form.
void add_call(Json& message, Json call, CallForm form) {
    if (form == CallForm::legacy) {
        message["function_call"] = std::move(call.at("function"));
    } else {
        message["tool_calls"].push_back(std::move(call));
    }
}

/// Null if the change shows nothing. A custom tool's input comes whole, once its JSON has been read.
Json call_delta(const ParsedReply& reply, const ParsedReply::Change& change, CallForm form) {
    const ParsedReply::Block& block = reply.blocks()[change.block];
    Json call = {{"index", reply.calls_before(change.block)}};
    if (change.step == Step::opened) {
        call.update(call_json(block, "", form));
    } else if (form == CallForm::custom && change.step == Step::closed) {
        call["custom"]["input"] = custom_tool_input(block.text);
    } else if (form != CallForm::custom && change.step == Step::grew) {
        call["function"]["arguments"] = change.text;
    } else {
        return {};
    }
    Json delta;
    add_call(delta, std::move(call), form);
    return delta;
}

Json message_json(const ParsedReply& reply, const CallForms& forms) {
    const std::string content = reply.text_of(ParsedReply::Kind::text);
    Json message = {{"role", "assistant"},
                    {"content", content.empty() && reply.has_calls() ? Json() : Json(content)}};
    if (const std::string reasoning = reply.text_of(ParsedReply::Kind::reasoning); !reasoning.empty())
        message["reasoning_content"] = reasoning;
    for (const ParsedReply::Block& block : reply.blocks()) {
        if (block.kind != ParsedReply::Kind::call) continue;
        const CallForm form = form_of(block, forms);
        add_call(message, call_json(block, block.text, form), form);
    }
    return message;
}

Json choice_json(size_t index, Json delta) {
    return {{"finish_reason", nullptr}, {"index", index}, {"delta", std::move(delta)}};
}

/// One choice for each change that the client should see.
std::vector<Json> choices_for(size_t index, const ParsedReply& reply,
                              std::span<const ParsedReply::Change> changes, const CallForms& forms) {
    std::vector<Json> choices;
    for (const ParsedReply::Change& change : changes) {
        const ParsedReply::Block& block = reply.blocks()[change.block];
        if (block.kind == ParsedReply::Kind::call) {
            if (Json delta = call_delta(reply, change, form_of(block, forms)); !delta.is_null())
                choices.push_back(choice_json(index, std::move(delta)));
        } else if (change.step == Step::grew) {
            choices.push_back(choice_json(
                index,
                {{block.kind == ParsedReply::Kind::text ? "content" : "reasoning_content", change.text}}));
        }
    }
    return choices;
}

}  // namespace

OpenAiChatDialect::OpenAiChatDialect(ChatGeneration chat, CallForms call_forms,
                                     const model::Vocabulary& vocabulary, Options options)
    : OpenAiDialect(chat.generation, vocabulary, std::move(options), "chatcmpl-",
                    chat.generation.stream ? "chat.completion.chunk" : "chat.completion"),
      form_(std::move(chat.form)),
      call_forms_(std::move(call_forms)),
      attribution_(std::move(chat.attribution)) {}

Json OpenAiChatDialect::citations_of(const ParsedReply& reply) const {
    return citations_json(attribution_, reply.text_of(ParsedReply::Kind::text));
}

const char* OpenAiChatDialect::reason_for(const app::GenerationResult& answer,
                                          const ParsedReply& reply) const {
    if (!awaits_results(answer, reply)) return finish_reason(answer);
    const auto is_legacy = [this](const ParsedReply::Block& block) {
        return form_of(block, call_forms_) == CallForm::legacy;
    };
    return std::ranges::any_of(reply.blocks(), is_legacy) ? "function_call" : "tool_calls";
}

Json OpenAiChatDialect::reply(std::span<const app::GenerationResult> answers, JsonWriter& writer) const {
    const auto choice = [this, answers, &writer](size_t index) {
        const app::GenerationResult& answer = answers[index];
        const ParsedReply reply = ParsedReply::of(form_, answer.text);
        Json made = {{"finish_reason", reason_for(answer, reply)},
                     {"index", index},
                     {"message", message_json(reply, call_forms_)}};
        if (attribution_.lists_citations) made["message"]["citations"] = citations_of(reply);
        if (generation().wants_logprobs())
            made["logprobs"]["content"] = logprobs_json(answer.tokens, vocabulary(), writer);
        return made;
    };
    Json made = whole(writer.array(answers.size(), choice), answers);
    add_search(made, attribution_);
    return made;
}

std::string OpenAiChatDialect::opening_events() {
    std::string events;
    for (size_t index = 0; index < generation().size(); ++index) {
        replies_.emplace_back(form_);
        Json extras = Json::object();
        if (index == 0) add_search(extras, attribution_);
        events += chunk(choice_json(index, {{"role", "assistant"}, {"content", nullptr}}), extras);
    }
    return events;
}

std::string OpenAiChatDialect::update_events(size_t index, const app::GenerationResult& so_far,
                                             const Json& extras) {
    ParsedReply& reply = replies_[index];
    std::vector<Json> choices = choices_for(index, reply, reply.read(so_far.newest_text()), call_forms_);
    const bool has_logprobs = generation().wants_logprobs() && !so_far.tokens.empty();
    if (choices.empty() && (has_logprobs || !extras.empty()))
        choices.push_back(choice_json(index, Json::object()));
    JsonWriter writer;
    if (has_logprobs)
        choices.back()["logprobs"]["content"] = logprobs_json(so_far.newest(), vocabulary(), writer);

    std::string events;
    for (Json& choice : choices) events += chunk(std::move(choice), extras, &writer);
    return events;
}

std::string OpenAiChatDialect::ending_events(size_t index, const app::GenerationResult& answer) {
    ParsedReply& reply = replies_[index];
    std::string events;
    for (Json& choice : choices_for(index, reply, reply.finish(), call_forms_))
        events += chunk(std::move(choice), Json::object());
    if (attribution_.lists_citations)
        events += chunk(choice_json(index, {{"citations", citations_of(reply)}}), Json::object());
    Json last = choice_json(index, Json::object());
    last["finish_reason"] = reason_for(answer, reply);
    return events + last_chunk(std::move(last), index, answer);
}

std::string OpenAiChatDialect::heartbeat_event() {
    return chunk(choice_json(0, Json::object()), Json::object());
}

}  // namespace reprise::server
