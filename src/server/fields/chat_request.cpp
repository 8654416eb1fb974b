#include "server/fields/chat_request.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <utility>

#include "app/chat_prompts.h"
#include "app/context_limit.h"
#include "chat/tools/constraint.h"
#include "chat/variables.h"
#include "server/fields/conversation_limits.h"
#include "server/fields/generation.h"
#include "server/fields/limits.h"

namespace reprise::server {
namespace {

constexpr size_t kMaxTools = 1024;
constexpr size_t kMaxMessages = 32'768;
constexpr const char* kThinking = "enable_thinking";

/// An agent writes messages in the user's name, and joins the user's next message to one that was refused.
bool is_agent_under_way(std::span<const chat::Message> messages, const Field& body) {
    const bool has_tools = !body["tools"].is_blank();
    return std::ranges::any_of(messages, [&](const chat::Message& message) {
        return message.role == chat::Role::tool || !message.calls.empty() ||
               (has_tools && message.role == chat::Role::assistant);
    });
}

/// Lists every schema as not enforced, for a request whose own `grammar` replaces them all.
std::vector<RelaxedKeyword> relax_all(const tools::TurnOptions& turn_options, const Field& grammar) {
    std::vector<RelaxedKeyword> relaxed;
    const auto relax = [&](bool is_strict, const std::string& tool) {
        if (is_strict) grammar.refuse("cannot go with a strict schema: give only one");
        relaxed.push_back({.keyword = "*", .at = "#", .tool = tool});
    };
    if (turn_options.answer_schema) relax(turn_options.is_answer_strict, "");
    if (!turn_options.allows_calls()) return relaxed;
    for (const tools::Tool& tool : turn_options.tools) relax(tool.is_strict, tool.name);
    return relaxed;
}

/// The grammar of a turn. A deferred tool comes from the history, or from a server that the user does not
/// control, so one whose schema has no grammar takes any arguments and is listed as relaxed.
tools::ToolGrammar grammar_of(const chat::ReplyOptions& form, const chat::Conversation& conversation) try {
    return tools::constrain(form.format, form.turn_options);
} catch (const Error&) {
    tools::TurnOptions lenient = form.turn_options;
    std::vector<RelaxedKeyword> relaxed;
    for (tools::Tool& tool : lenient.tools) {
        if (!conversation.deferred_tools.contains(tool.name)) continue;
        try {
            std::ignore =
                tools::constrain(form.format, {.tools = {tool}, .choice = tools::ToolChoice::required});
        } catch (const Error&) {
            tool = {.name = tool.name};
            relaxed.push_back({.keyword = "*", .at = "#", .tool = tool.name});
        }
    }
    if (relaxed.empty()) throw;
    tools::ToolGrammar made = tools::constrain(form.format, lenient);
    made.relaxed.append_range(relaxed);
    return made;
}

}  // namespace

ChatRequest::ChatRequest(const Field& body, RequestContext& context, const HttpRequest& http)
    : body_(body),
      loaded_(context.model_for(body)),
      tenant_(http.tenant),
      texts_(context.documents.store(), http.tenant),
      sources_(body, context, http, texts_),
      conversation_{.documents = texts_.fetch_all(body), .variables = loaded_.defaults.template_variables},
      turn_options_{.extracts_reasoning = loaded_.defaults.extracts_reasoning} {
    if (const Field variables = body["chat_template_kwargs"]) {
        std::ignore = variables[kThinking].boolean_or(
            false);  // Require a boolean, since a template would treat the string "false" as true.
        for (const auto& [name, value] : variables.members()) conversation_.variables[name] = value.json();
    }
    if (const Field format = body["reasoning_format"])
        turn_options_.extracts_reasoning = format.string() != "none";
    conversation_.has_inline_reasoning = !turn_options_.extracts_reasoning;
}

chat::Message& ChatRequest::add_message(chat::Role role) {
    return conversation_.messages.emplace_back(chat::Message{.role = role});
}

chat::Message& ChatRequest::open_message(chat::Role role) {
    std::vector<chat::Message>& messages = conversation_.messages;
    return !messages.empty() && messages.back().role == role ? messages.back() : add_message(role);
}

bool ChatRequest::has_turns() const {
    return std::ranges::any_of(conversation_.messages, [](const chat::Message& message) {
        return message.role != chat::Role::system;
    });
}

void ChatRequest::read_content(const Field& content, const std::function<void(const Field&)>& read_part) {
    constexpr const char* kWrongContent = "must be a string, or an array of parts";
    chat::Message& message = conversation_.messages.back();
    if (content.is_string()) {
        message.parts.push_back({.text = content.string()});
    } else if (content.is_array()) {
        for (const Field& part : content.elements()) read_or_note(part, [&] { read_part(part); });
    } else if (message.role != chat::Role::tool && !part_type(content).empty()) {
        read_or_note(content, [&] { read_part(content); });
    } else if (content) {
        if (message.role != chat::Role::tool) content.refuse(kWrongContent);
        message.parts.push_back({.text = content.json()});
    } else if (message.role == chat::Role::user) {
        read_or_note(content, [&] { content.refuse(kWrongContent); });
    }
}

chat::Part ChatRequest::unknown_part(const Field& part, std::string_view expected) const {
    std::optional<std::string> text = attachments_.text_of_unknown(part);
    if (!text) refuse_content(part["type"], expected);
    return {.text = *std::move(text)};
}

void ChatRequest::refuse_content(const Field& type, std::string_view expected) {
    type.refuse(
        fmt::format("must be {}: content of the type {:.40?} cannot be used", expected, type.string()));
}

void ChatRequest::add_tool(std::string name, const Field& name_field, const Field& description,
                           const Field& schema, const Field& strict) {
    std::vector<tools::Tool>& tools = conversation_.tools;
    if (name.empty()) name_field.refuse("is empty: give the tool a name");
    read_phrase(name_field);
    if (tools.size() == kMaxTools) name_field.refuse(fmt::format("is one more than {} tools", kMaxTools));
    if (std::ranges::contains(tools, name, &tools::Tool::name))
        name_field.refuse("is the name of an earlier tool: give each its own");
    std::ignore = schema["type"];  // This throws unless it is an object.
    const auto place = loaded_.defaults.sorts_tools
                           ? std::ranges::upper_bound(tools, name, {}, &tools::Tool::name)
                           : tools.end();
    tools.insert(place, {.name = std::move(name),
                         .description = description ? description.string() : "",
                         .parameters = schema ? schema.json() : "",
                         .is_strict = strict.boolean_or(false)});
}

void ChatRequest::choose_tools(tools::ToolChoice choice, const Field& field) {
    if (choice == tools::ToolChoice::required && conversation_.tools.empty())
        field.refuse("requires a call, but `tools` has no function");
    turn_options_.choice = choice;
}

void ChatRequest::allow_tools(const std::vector<std::string>& names, tools::ToolChoice choice,
                              const Field& field) {
    std::set<std::string_view> unseen(std::from_range, names);
    for (const tools::Tool& tool : conversation_.tools) {
        if (unseen.erase(tool.name) > 0) turn_options_.tools.push_back(tool);
    }
    if (!unseen.empty()) field.refuse(fmt::format("names no function in `tools`: {:.80?}", *unseen.begin()));
    if (names.empty() && choice == tools::ToolChoice::required)
        field.refuse("requires a call, but allows no function");
    turn_options_.choice = names.empty() ? tools::ToolChoice::none : choice;
}

void ChatRequest::read_answer_format(const Field& format, bool is_strict) {
    const Field type = format["type"];
    if (!type || type.string() == "text") return;
    if (type.string() != "json_object" && type.string() != "json_schema")
        type.refuse(R"(must be "text", "json_object" or "json_schema")");
    const Field holder = format["json_schema"] ? format["json_schema"] : format;
    const Field schema = holder["schema"];
    turn_options_.is_answer_strict = holder["strict"].boolean_or(format["strict"].boolean_or(is_strict));
    if (turn_options_.is_answer_strict && !schema && type.string() == "json_schema")
        schema.refuse("is missing: a strict format needs one");
    turn_options_.answer_schema = schema ? schema.json() : R"({"type": "object"})";
}

void ChatRequest::set_thinking(bool thinks) {
    const Field given = body_["chat_template_kwargs"];
    if (given[kThinking]) return;
    for (auto& [name, json] : chat::thinking_variables(chat_template_->source(), thinks)) {
        if (!given[name]) conversation_.variables[name] = std::move(json);
    }
}

void ChatRequest::read_effort(const Field& effort) {
    if (!effort) return;
    const bool thinks = effort.string() != "none";
    set_thinking(thinks);
    if (thinks) conversation_.variables["reasoning_effort"] = effort.json();
}

void ChatRequest::keep_reasoning() {
    conversation_.variables.merge(chat::preserving_variables(true));
}

void ChatRequest::end(const Field& field) {
    const std::vector<chat::Message>& messages = conversation_.messages;
    if (messages.empty()) field.refuse("is empty: give at least one message");
    if (messages.size() > kMaxMessages)
        field.refuse(fmt::format("has more than {} messages: leave the oldest out", kMaxMessages));
    const bool is_agents = is_agent_under_way(messages, body_);
    if (!is_agents) attachments_.refuse_newest();
    attachments_.log_notes();

    const Field opens = body_["add_generation_prompt"];
    const Field continues = body_["continue_final_message"];
    const bool can_continue = messages.back().role == chat::Role::assistant && messages.back().calls.empty();
    const bool is_prefill = continues.boolean_or(can_continue && loaded_.defaults.prefills && !opens);
    if (loaded_.defaults.modelfile) loaded_.defaults.modelfile->prepend_to(conversation_.messages);
    if (!is_prefill) {
        conversation_.ending = opens.boolean_or(true) ? chat::Ending::new_turn : chat::Ending::none;
        return;
    }
    if (opens.boolean_or(false)) continues.refuse("cannot go with `add_generation_prompt`: give only one");
    if (!can_continue) continues.refuse("needs the last message to be an assistant's, with no calls");
    if (!is_agents && messages.size() > 1 && messages[messages.size() - 2].role == chat::Role::assistant)
        field.refuse("ends with two messages of the assistant: only one can be continued");
    conversation_.ending = chat::Ending::prefill;
}

chat::Rendering ChatRequest::render() const {
    limit_size(conversation_, body_[body_["messages"] ? "messages" : "input"], loaded_);
    return chat::render_chat(*chat_template_, conversation_);
}

chat::Prompt ChatRequest::tokenize(const chat::Rendering& rendering) const {
    app::require_room(loaded_.model.vocabulary(), {{rendering.text}}, loaded_.scheduler.properties().context);
    return chat::tokenize(loaded_.model.vocabulary(), rendering);
}

size_t ChatRequest::measure() const try {
    return tokenize(render()).tokens.size();
} catch (const ContextOverflow& overflow) {
    return overflow.prompt_tokens();
}

void ChatRequest::search(const scheduler::Request& settings) {
    if (sources_.searches()) sources_.search(conversation_, settings, tokenize(render()).tokens.size());
}

chat::Rendering ChatRequest::preview() {
    if (sources_.searches()) search(read_settings(body_, loaded_));
    return render();
}

size_t ChatRequest::count_tokens() {
    return chat::tokenize(loaded_.model.vocabulary(), preview()).tokens.size();
}

chat::Rendering ChatRequest::set_prompt(scheduler::Request& settings) {
    const bool has_own_documents = app::count_documents(conversation_) > 0;
    try {
        search(settings);
        chat::Rendering rendering = render();
        app::set_prompt(settings, tokenize(rendering));
        const size_t context = loaded_.scheduler.properties().context;
        if (has_own_documents && settings.prompt.size() >= context)
            throw ContextOverflow(settings.prompt.size(), context);
        return rendering;
    } catch (const ContextOverflow& overflow) {
        if (!has_own_documents) throw;
        throw app::DocumentOverflow(overflow);
    }
}

ChatGeneration ChatRequest::generation(scheduler::Request settings) {
    const chat::Rendering rendering = set_prompt(settings);
    Attribution attribution = sources_.attribution(conversation_);
    texts_.stamp(settings);
    settings.reorders_tools =
        loaded_.tool_orders.is_new_order(tenant_, settings.salt, conversation_.listed_tools());
    if (attribution.search) attribution.search->stamp(settings);
    if (body_["last_turn"].boolean_or(false)) {
        settings.message_starts.clear();
        settings.loop_start.reset();
    }

    chat::ReplyOptions form{.format = chat_template_->choose(!conversation_.tools.empty()).format(),
                            .turn_options = turn_options_};
    for (const chat::Message& message : conversation_.messages) form.earlier_calls += message.calls.size();
    tools::TurnOptions& expected = form.turn_options;
    if (expected.tools.empty()) expected.tools = conversation_.tools;
    if (const Field schema = body_["json_schema"]; !schema.is_blank()) {
        if (expected.is_answer_strict) schema.refuse("cannot go with a strict format: give only one");
        expected.answer_schema = schema.json();
    }
    expected.parallel &= form.format.replay().several_calls;
    expected.opening = rendering.opening();
    const auto thinking = conversation_.variables.find(kThinking);
    // Unless it is extracted, reasoning would make the content no JSON.
    expected.allows_reasoning =
        thinking == conversation_.variables.end() ? expected.extracts_reasoning : thinking->second == "true";

    constrain(settings, form);
    if (thinking == conversation_.variables.end()) app::leave_room_for_answer(settings, expected);
    app::stop_in_content(settings, form);
    return {.generation = read_generation(body_, {std::move(settings)}, loaded_),
            .form = std::move(form),
            .attribution = std::move(attribution)};
}

void ChatRequest::constrain(scheduler::Request& request, const chat::ReplyOptions& form) const {
    app::preserve_markers(request, form.format, loaded_.model.vocabulary());
    app::mark_reasoning(request, form.format, form.turn_options.opening);
    if (const Field own = body_["grammar"];
        !own.is_blank()) {  // The client's own grammar takes precedence, and tool calls are still parsed.
        request.sampling.grammar.relaxed = relax_all(form.turn_options, own);
        return;
    }
    tools::ToolGrammar constraint = grammar_of(form, conversation_);
    if (constraint.grammar.empty()) return;
    request.sampling.grammar = {.text = std::move(constraint.grammar),
                                .lazy = constraint.lazy,
                                .trigger_words = std::move(constraint.trigger_words),
                                .skips_reasoning = true,
                                .relaxed = std::move(constraint.relaxed)};
    request.sampling.grammar.is_plain_text = request.preserved_tokens.empty();
}

chat::Role read_role(const Field& field) {
    using enum chat::Role;
    if (field.string() == "developer") return system;
    for (const chat::Role role : {system, user, assistant, tool}) {
        if (field.string() == chat::name(role)) return role;
    }
    field.refuse("must be system, developer, user, assistant or tool");
}

std::string read_arguments(const Field& field) {
    if (!field || field.is_string()) return field.string_or("");
    std::string text;
    bool is_quoted = false;
    bool is_escaped = false;
    for (const char byte : field.json()) {
        text += byte;
        if (!is_quoted && (byte == ',' || byte == ':')) text += ' ';
        if (byte == '"' && !is_escaped) is_quoted = !is_quoted;
        is_escaped = byte == '\\' && !is_escaped;
    }
    return text;
}

tools::ToolChoice read_choice(const Field& field) {
    if (field.string() == "auto") return tools::ToolChoice::automatic;
    if (field.string() == "required") return tools::ToolChoice::required;
    if (field.string() != "none") field.refuse(R"(must be "auto", "required" or "none", or name a function)");
    return tools::ToolChoice::none;
}

}  // namespace reprise::server
