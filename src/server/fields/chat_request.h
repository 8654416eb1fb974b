#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "app/generation_request.h"
#include "app/loaded_model.h"
#include "chat/conversation.h"
#include "chat/prompt.h"
#include "chat/render.h"
#include "chat/reply.h"
#include "server/fields/attachments.h"
#include "server/fields/source_fields.h"
#include "server/fields/stored_texts.h"
#include "server/http/json.h"

namespace reprise::server {

struct ChatGeneration {
    app::GenerationRequest generation;
    chat::ReplyOptions form;
    Attribution attribution;
};

/// A chat request in a form that is common to all the chat APIs. Each API's reader fills one in. A field that
/// cannot be used is refused by name, and never silently dropped.
class ChatRequest {
public:
    /// Reads the fields that all APIs share: `document`, `search`, `citations`, `chat_template_kwargs` and
    /// `reasoning_format`. All arguments must outlive this.
    ChatRequest(const Field& body, RequestContext& context, const HttpRequest& http);

    SourceFields& sources() { return sources_; }

    chat::Message& add_message(chat::Role role);

    /// The last message, if it has this role, and else a new one.
    chat::Message& open_message(chat::Role role);

    /// Whether any message so far is not the system's.
    [[nodiscard]] bool has_turns() const;

    /// Reads the content of the last message: a string, any JSON as a tool's result, or an array. It calls
    /// `read_part` for each element, as read_or_note() would.
    void read_content(const Field& content, const std::function<void(const Field&)>& read_part);

    /// Calls `read`, which adds `part` to the last message. If it refuses the part, a note takes its place,
    /// and end() decides whether the request is refused. See Attachments.
    void read_or_note(const Field& part, const std::function<void()>& read) {
        attachments_.read_or_note(part, read);
    }

    /// The text of the stored document that `id` names.
    chat::Part stored_file(const Field& id) { return attachments_.stored_file(id); }

    /// The text of a file that comes as base64, or as a data URL. The two hints may be absent.
    chat::Part inline_file(const Field& data, const Field& filename, const Field& media_type) {
        return attachments_.inline_file(data, filename, media_type);
    }

    /// See ImageReader::read.
    chat::Part image(const Field& source) { return attachments_.image(source); }

    /// The text of a part whose type the API does not define here. If it has none, see refuse_content().
    [[nodiscard]] chat::Part unknown_part(const Field& part, std::string_view expected) const;

    /// Refuses a kind of content that cannot be used. `expected` lists those that can.
    [[noreturn]] static void refuse_content(const Field& type, std::string_view expected);

    /// Adds a tool under `name`. `schema` and `strict` may be absent.
    void add_tool(std::string name, const Field& name_field, const Field& description, const Field& schema,
                  const Field& strict);

    /// See Conversation::deferred_tools.
    void defer_tool(std::string name) { conversation_.deferred_tools.insert(std::move(name)); }

    /// Call these four after the tools are added. None changes the tools that the prompt shows.
    void choose_tools(tools::ToolChoice choice, const Field& field);
    void allow_tools(const std::vector<std::string>& names, tools::ToolChoice choice, const Field& field);
    void force_tool(const std::string& name, const Field& field) {
        allow_tools({name}, tools::ToolChoice::required, field);
    }
    void allow_several_calls(bool allowed) { turn_options_.parallel &= allowed; }

    /// Reads OpenAI's `response_format`, or another API's equivalent. `is_strict` is the default for its
    /// `strict`.
    void read_answer_format(const Field& format, bool is_strict = false);

    void set_answer_schema(const Field& schema) { turn_options_.answer_schema = schema.json(); }

    /// Replaces the model's chat template with one that must outlive this.
    void use_template(const chat::ChatTemplate& chat_template) { chat_template_ = &chat_template; }

    /// For the template: whether the model is to reason, and how much. An absent field changes nothing.
    void set_thinking(bool thinks);
    void read_effort(const Field& effort);

    /// Asks the template for the reasoning of earlier turns, unless a flag or a variable says otherwise.
    void keep_reasoning();

    /// Call this after the last message is added. `field` is the one that held the messages.
    void end(const Field& field);

    /// For the fields that change a conversation once it has been read.
    chat::Conversation& conversation() { return conversation_; }

    /// The tokens of the prompt as it stands, without any search. An estimate if it is far too long.
    [[nodiscard]] size_t measure() const;

    // Call only one of these three, and once. Each makes the search, if there is one.

    [[nodiscard]] chat::Rendering preview();
    [[nodiscard]] size_t count_tokens();

    /// Completes `settings` with the prompt, and with the grammar for tool calls and the answer's format.
    [[nodiscard]] ChatGeneration generation(scheduler::Request settings);

private:
    void search(const scheduler::Request& settings);
    chat::Rendering set_prompt(scheduler::Request& settings);
    [[nodiscard]] chat::Rendering render() const;
    [[nodiscard]] chat::Prompt tokenize(const chat::Rendering& rendering) const;

    void constrain(scheduler::Request& request, const chat::ReplyOptions& form) const;

    const Field& body_;
    const app::LoadedModel& loaded_;
    const chat::ChatTemplate* chat_template_ = &loaded_.chat_template;
    const std::string& tenant_;
    StoredTexts texts_;
    SourceFields sources_;
    chat::Conversation conversation_;
    /// Its opening is filled in later, and so are its tools unless only some are allowed.
    tools::TurnOptions turn_options_;
    Attachments attachments_{loaded_, texts_, sources_, conversation_.messages};
};

/// Reads the common roles. OpenAI's `developer` is the system.
chat::Role read_role(const Field& field);

/// A call's arguments as text. Those that come parsed are spaced as models write them, since some templates
/// print the text as it is.
std::string read_arguments(const Field& field);

/// Reads "auto", "required" or "none".
tools::ToolChoice read_choice(const Field& field);

// Each API's reader, in a file of its own.
void read_openai_chat(const Field& body, ChatRequest& request);
void read_anthropic_messages(const Field& body, ChatRequest& request);

}  // namespace reprise::server
