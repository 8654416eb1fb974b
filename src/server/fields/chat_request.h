#pragma once

#include <cstddef>
#include <optional>
#include <string>

#include "app/generation_request.h"
#include "app/loaded_model.h"
#include "chat/conversation.h"
#include "chat/prompt.h"
#include "chat/render.h"
#include "chat/reply.h"
#include "server/fields/image_reader.h"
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

    /// The text of the stored document that `id` names.
    chat::Part stored_file(const Field& id);

    /// The text of a file that comes as base64, or as a data URL. The two hints may be absent.
    chat::Part inline_file(const Field& data, const Field& filename, const Field& media_type);

    /// See ImageReader::read.
    chat::Part image(const Field& source);

    /// Refuses a kind of content that cannot be used. `expected` lists those that can.
    [[noreturn]] static void refuse_content(const Field& type, std::string_view expected);

    /// Adds a tool under `name`. `schema` and `strict` may be absent.
    void add_tool(std::string name, const Field& name_field, const Field& description, const Field& schema,
                  const Field& strict);

    /// Call these three after the tools are added.
    void choose_tools(tools::ToolChoice choice, const Field& field);
    void force_tool(const std::string& name, const Field& field);
    void allow_several_calls(bool allowed) { turn_options_.parallel &= allowed; }

    /// Reads OpenAI's `response_format`, or another API's equivalent. `is_strict` is the default for its
    /// `strict`.
    void read_answer_format(const Field& format, bool is_strict = false);

    /// For the template: whether the model is to reason, and how much. An absent field changes nothing.
    void set_thinking(bool thinks);
    void read_effort(const Field& effort);

    /// Call this after the last message is added. `field` is the one that held the messages.
    void end(const Field& field);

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

    /// Refuses a conversation with more text than is ever rendered.
    void limit_size(const Field& field) const;

    void constrain(scheduler::Request& request, const chat::ReplyOptions& form) const;

    const Field& body_;
    const app::LoadedModel& loaded_;
    StoredTexts texts_;
    SourceFields sources_;
    chat::Conversation conversation_;
    tools::TurnOptions
        turn_options_;  ///< Its opening is filled in later, and so are its tools unless one is forced.
    size_t inline_bytes_ =
        0;  ///< A small file can unpack to a long text, so all inline files share one limit.
    ImageReader images_{loaded_};
};

/// Reads the common roles. OpenAI's `developer` is the system.
chat::Role read_role(const Field& field);

/// Reads "auto", "required" or "none".
tools::ToolChoice read_choice(const Field& field);

// Each API's reader, in a file of its own.
void read_openai_chat(const Field& body, ChatRequest& request);
void read_anthropic_messages(const Field& body, ChatRequest& request);

}  // namespace reprise::server
