#include "server/ollama/request.h"

#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <nlohmann/json.hpp>
#include <optional>
#include <utility>

#include "app/chat_prompts.h"
#include "app/context_limit.h"
#include "app/models/go_template.h"
#include "base/log.h"
#include "base/strings.h"
#include "model/vocabulary/infill.h"
#include "server/fields/generation.h"
#include "server/fields/image_prompts.h"
#include "server/fields/limits.h"
#include "server/fields/prompt_fields.h"
#include "server/fields/sampling_fields.h"
#include "server/fields/truncation.h"
#include "server/openai/chat_tools.h"

namespace reprise::server::ollama {
namespace {

constexpr int64_t kMaxCount = std::numeric_limits<int32_t>::max();

/// Nothing for a negative number.
std::optional<size_t> read_count(const Field& field) {
    return field.integer() < 0 ? std::nullopt : std::optional<size_t>(std::min(field.integer(), kMaxCount));
}

void read_shift(const Field& body, scheduler::Request& settings, const app::LoadedModel& loaded) {
    if (!body["shift"].boolean_or(settings.shift_after.has_value())) {
        settings.shift_after.reset();
        return;
    }
    constexpr size_t kUsuallyKept = 4;
    const Field kept = body["options"]["num_keep"];
    settings.shift_after = kept ? read_count(kept).value_or(scheduler::kWholePrompt)
                                : settings.shift_after.value_or(kUsuallyKept);
    // As in Ollama, a model that never stops is stopped in the end.
    constexpr size_t kMaxContexts = 10;
    if (!settings.max_tokens) settings.max_tokens = kMaxContexts * loaded.scheduler.properties().context;
}

/// Ollama's samplers have `llama-server`'s names, so `options` is read as that server's request is. The
/// options that say how to load a model are not read: the server's flags decide that.
scheduler::Request read_options(const Field& body, const app::LoadedModel& loaded) {
    if (body["cache_salt"]) body["cache_salt"].refuse("belongs in `options`");
    scheduler::Request settings = read_settings(body["options"], loaded);
    if (const Field limit = body["options"]["num_predict"]) settings.max_tokens = read_count(limit);
    if (!settings.max_tokens) settings.max_tokens = loaded.defaults.max_tokens;
    if (body["logprobs"].boolean_or(false))
        settings.top_logprobs = body["top_logprobs"] ? body["top_logprobs"].integer(0, kMaxCount) : 0;
    read_shift(body, settings, loaded);
    return settings;
}

/// The JSON schema that `format` stands for. Nothing if the answer is free text.
std::optional<Field> read_format(const Field& format) {
    static const Json any_object = {{"type", "object"}};
    if (format.is_object()) return format;
    if (format.is_blank()) return std::nullopt;
    if (!format.is_string() || format.string() != "json") format.refuse(R"(must be "json" or a JSON schema)");
    return Field(any_object);
}

void read_think(const Field& think, ChatRequest& request) {
    if (!think.is_string()) {
        if (think) request.set_thinking(think.boolean_or(false));
        return;
    }
    static const Json highest = "high";  // Of the efforts that chat templates know.
    const std::string& effort = think.string();
    if (effort != "low" && effort != "medium" && effort != "high" && effort != "max")
        think.refuse(R"(must be true, false, "low", "medium", "high" or "max")");
    request.read_effort(effort == "max" ? Field(highest) : think);
}

/// The images go before the text, as in Ollama.
chat::Message& add_message(ChatRequest& request, chat::Role role, const Field& images, const Field& text) {
    chat::Message& message = request.add_message(role);
    for (const Field& image : images.elements_if_any())
        request.read_or_note(image, [&] { message.parts.push_back(request.image(image)); });
    if (role == chat::Role::tool && text && !text.is_string()) {
        message.parts.push_back({.text = text.json()});
    } else if (!text.is_blank() || message.parts.empty()) {
        message.parts.push_back({.text = text.string_or("")});
    }
    return message;
}

chat::Role read_role_in_any_case(const Field& field) {
    using enum chat::Role;
    for (const chat::Role role : {system, user, assistant, tool}) {
        if (in_lower_case(field.string()) == chat::name(role)) return role;
    }
    return read_role(field);
}

void read_message(const Field& field, ChatRequest& request) {
    chat::Message& message =
        add_message(request, read_role_in_any_case(field["role"]), field["images"], field["content"]);
    if (message.role == chat::Role::assistant) {
        message.reasoning = field["thinking"].string_or("");
        for (const Field& call : field["tool_calls"].elements_if_any()) {
            message.calls.push_back({.id = call["id"].string_or(""),
                                     .name = call["function"]["name"].string(),
                                     .arguments = read_arguments(call["function"]["arguments"])});
        }
    } else if (message.role == chat::Role::tool) {
        message.call_id = field["tool_call_id"].string_or("");
        message.tool_name = field[field["tool_name"] ? "tool_name" : "name"].string_or("");
    }
}

void read_answer_form(const Field& body, ChatRequest& request) {
    read_think(body["think"], request);
    if (const std::optional<Field> schema = read_format(body["format"])) {
        read_schema(*schema);  // A mistake in it is then refused under this field's name.
        request.set_answer_schema(*schema);
    }
}

/// Ollama's clients send a chat of any length, and leave it to the server to forget its start.
size_t fit_to_context(ChatRequest& request, const scheduler::Request& settings,
                      const app::LoadedModel& loaded) {
    const size_t context = loaded.scheduler.properties().context;
    const size_t dropped =
        drop_old_turns(request, loaded, std::min(settings.max_tokens.value_or(context), context / 8));
    if (dropped > 0)
        log::warning("a chat has outgrown the context of {} tokens: its {} oldest messages are left out",
                     context, dropped);
    return dropped;
}

chat::ChatTemplate read_template(const Field& source) try {
    constexpr size_t kMaxBytes = 64 * 1024UZ;
    if (source.string().size() > kMaxBytes) throw Error(ErrorKind::invalid, "it is longer than 64 KiB");
    chat::ChatTemplate made({.source = app::jinja_from_go_template(source.string())});
    made.require_usable();
    return made;
} catch (const Error& failure) {
    source.refuse(fmt::format("cannot be used, as {}: send the whole prompt with `raw`", failure.what()));
}

/// Puts an earlier reply's `context` before the prompt. It has the BOS already.
void prepend_context(const Field& context, scheduler::Request& request, const model::Vocabulary& vocabulary) {
    Tokens tokens;
    for (const Field& id : context.elements()) tokens.push_back(read_token(id, vocabulary));
    const size_t opening = !request.prompt.empty() && request.prompt.front() == vocabulary.bos() ? 1 : 0;
    const size_t shift = tokens.size() - opening;
    tokens.append_range(TokenSpan(request.prompt).subspan(opening));
    request.prompt = std::move(tokens);
    for (size_t& start : request.message_starts) start += shift;
    if (request.loop_start) *request.loop_start += shift;
    for (scheduler::Request::Document& document : request.documents) {
        document.begin += shift;
        document.end += shift;
    }
}

Tokens read_gap(const Field& body, const app::LoadedModel& loaded) {
    const model::Vocabulary& vocabulary = loaded.model.vocabulary();
    if (!body["images"].is_blank()) body["images"].refuse("cannot go with `suffix`: give only one");
    model::FimInput gap;
    if (body["prompt"]) gap.before = read_tokens(body["prompt"], vocabulary, {.parse = false});
    gap.after = read_tokens(body["suffix"], vocabulary, {.parse = false});
    // The client has chosen what to send, so the budget is one that cuts nothing.
    return model::infill_prompt(vocabulary, gap,
                                {.near = kMaxCount, .is_suffix_first = loaded.defaults.infills_suffix_first});
}

/// An image stands where the prompt has its tag, [img-0] and so on, or else before the text.
chat::Prompt read_raw_prompt(const Field& body, const app::LoadedModel& loaded) {
    for (const char* name : {"system", "template", "context"}) {
        if (!body[name].is_blank()) body[name].refuse("cannot go with `raw`: put it in the prompt");
    }
    Json listed = {{"images", Json::array()}};
    for (const Field& image : body["images"].elements_if_any())
        listed["images"].push_back({{"data", image.string()}});
    return read_prompt_with_images(body["prompt"], Field(listed)["images"], {}, loaded);
}

/// Reads a request that uses no chat template, as it has `raw` or `suffix`.
app::GenerationRequest read_raw(const Field& body, const app::LoadedModel& loaded) {
    const std::string prompt = body["prompt"].string_or("");
    const std::string suffix = body["suffix"].string_or("");
    app::require_room(loaded.model.vocabulary(), {{prompt, suffix}}, loaded.scheduler.properties().context);
    scheduler::Request settings = read_options(body, loaded);
    if (const std::optional<Field> schema = read_format(body["format"]))
        settings.sampling.grammar = read_schema(*schema);
    if (body["raw"].boolean_or(false)) {
        app::set_prompt(settings, read_raw_prompt(body, loaded));
    } else {
        settings.prompt = read_gap(body, loaded);
    }
    return read_generation(body, {std::move(settings)}, loaded);
}

}  // namespace

Generation read_chat(const Field& body, RequestContext& context, const HttpRequest& http) {
    const app::LoadedModel& loaded = *context.lease();
    ChatRequest request(body, context, http);
    for (const Field& message : body["messages"].elements()) read_message(message, request);
    request.end(body["messages"]);
    read_chat_tools(body, request);
    read_answer_form(body, request);
    scheduler::Request settings = read_options(body, loaded);
    const size_t dropped = body["truncate"].boolean_or(true) ? fit_to_context(request, settings, loaded) : 0;
    return {.chat = request.generation(std::move(settings)), .dropped_messages = dropped};
}

Generation read_generate(const Field& body, RequestContext& context, const HttpRequest& http) {
    const app::LoadedModel& loaded = *context.lease();
    if (body["raw"].boolean_or(false) || !body["suffix"].is_blank())
        return {.shape = ReplyShape::raw, .chat = ChatGeneration{.generation = read_raw(body, loaded)}};
    ChatRequest request(body, context, http);
    if (!body["system"].is_blank())
        request.add_message(chat::Role::system).parts.push_back({.text = body["system"].string()});
    add_message(request, chat::Role::user, body["images"], body["prompt"]);
    request.end(body["prompt"]);
    std::optional<chat::ChatTemplate> own_template;
    if (!body["template"].is_blank())
        request.use_template(own_template.emplace(read_template(body["template"])));
    read_answer_form(body, request);
    ChatGeneration chat = request.generation(read_options(body, loaded));
    if (!body["context"].is_blank())
        prepend_context(body["context"], chat.generation.prompts.front(), loaded.model.vocabulary());
    return {.shape = ReplyShape::generate, .chat = std::move(chat)};
}

}  // namespace reprise::server::ollama
