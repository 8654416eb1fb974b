#include "chat/normalized_messages.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <utility>

#include "base/printable.h"
#include "chat/reshaping.h"

namespace reprise::chat {
namespace {

using jinja::Text;

/// Claude Code opens its system prompt with `x-anthropic-billing-header: key=value; key=value;`, where the
/// values change. The prompt itself may follow on the same line.
std::string_view without_attribution(std::string_view text) {
    constexpr std::string_view kStart = "x-anthropic-billing-header:";
    if (!text.starts_with(kStart)) return text;
    for (text.remove_prefix(kStart.size());;) {
        const size_t field = std::min(text.find_first_not_of(' '), text.size());
        const size_t end = text.find_first_of("; \t\r\n", field);
        if (end == std::string_view::npos || text[end] != ';' ||
            !text.substr(field, end - field).contains('='))
            break;
        text.remove_prefix(end + 1);
    }
    return text.substr(std::min(text.find_first_not_of(kWhiteSpace), text.size()));
}

/// One that is attached to several messages counts once.
bool has_several_documents(const Conversation& conversation) {
    std::vector<std::pair<std::string_view, std::string_view>> documents;
    documents.reserve(conversation.documents.size());
    for (const PromptDocument& document : conversation.documents)
        documents.emplace_back(document.name, document.text);
    for (const Message& message : conversation.messages) {
        for (const Part& part : message.parts) {
            if (part.document_name) documents.emplace_back(*part.document_name, part.text);
        }
    }
    return std::ranges::adjacent_find(documents, std::ranges::not_equal_to()) != documents.end();
}

class Arranger {
public:
    Arranger(const Conversation& conversation, const TemplateCapabilities& capabilities,
             const tools::Format& format)
        : conversation_(conversation), capabilities_(capabilities), format_(format) {}

    NormalizedMessages run() && {
        for (const PromptDocument& document : conversation_.documents) add_document(document);
        for (size_t index = 0; index < conversation_.messages.size(); ++index) add_message(index);
        std::vector<TemplateMessage>& turns = made_.turns;
        if (turns.empty()) turns.push_back({.role = Role::system});
        add_tools();
        place_calls(turns, capabilities_, format_, !conversation_.tools.empty());
        // A document that moved from turn to turn would be read again each time.
        if (!documents_.empty())
            open_with(turns, capabilities_.moves_system ? Role::user : Role::system, documents_);
        fit_roles(turns, capabilities_);
        return std::move(made_);
    }

private:
    uint32_t tag_for(TagSource origin) {
        made_.origins.push_back(std::move(origin));
        return static_cast<uint32_t>(made_.origins.size() - 1);
    }

    void add_document(const PromptDocument& document) {
        join(documents_, kBlankLine,
             Text(document.text, tag_for({.document_id = document.id, .digest = document.digest()})));
        if (names_documents_) add_name(documents_, document.name, /*message=*/0);
    }

    /// The name follows the text, so that the first document is the same prefix as it is alone.
    void add_name(Text& text, std::string_view name, size_t message) {
        ++named_;
        const std::string label = name.empty() ? fmt::format("document {}", named_) : escape_controls(name);
        join(text, text.bytes().ends_with('\n') ? "" : "\n",
             Text(fmt::format("[End of {}]", label), tag_for({.message = message})));
    }

    void add_message(size_t index) {
        const Message& message = conversation_.messages[index];
        has_answer_ |= message.role == Role::assistant;
        is_leading_ &= message.role == Role::system;
        TemplateMessage turn{
            .role = message.role, .content = content_of(index), .tag = tag_for({.message = index})};
        if (is_leading_ && turn.content.empty() && !message.parts.empty() && !message.parts[0].text.empty())
            return;  // It held only an attribution, or documents.
        turn.reasoning = Text(message.reasoning, tag_for({.message = index, .is_literal = false}));
        for (tools::ToolCall call : message.calls) {
            called_[call.id] = call.name;
            call.id = format_.replayed_id(call.id);
            turn.calls.push_back(std::move(call));
        }
        if (message.role == Role::tool) {
            turn.call_id = format_.replayed_id(message.call_id);
            turn.tool_name = message.tool_name.empty() ? called_[message.call_id] : message.tool_name;
        }
        made_.turns.push_back(std::move(turn));
    }

    Text content_of(size_t index) {
        const Message& message = conversation_.messages[index];
        Text content;
        // `llama-server` joins the parts of a prefill otherwise than those of other messages.
        const bool is_prefill =
            conversation_.ending == Ending::prefill && index + 1 == conversation_.messages.size();
        const std::string_view separator = is_prefill ? kBlankLine : "\n";
        bool follows_image = false;
        for (const Part& part : message.parts) {
            // One that joins later stays in place, or all that was said before it would be read again.
            if (!part.document_id.empty() && !has_answer_) {
                add_document(
                    {.id = part.document_id, .text = part.text, .name = part.document_name.value_or("")});
                continue;
            }
            TagSource origin{.message = index,
                             .is_literal = message.role != Role::assistant,
                             .is_breakpoint = part.is_breakpoint,
                             .image = part.image};
            if (!part.document_id.empty() || part.document_name || (part.is_breakpoint && is_leading_))
                origin.document_id = part.document_id;
            if (part.document_name && part.document_id.empty()) origin.digest = digest_of_text(part.text);
            const std::string_view text = is_leading_ ? without_attribution(part.text) : part.text;
            join(content, part.image || follows_image ? "" : separator,
                 Text(std::string(text), tag_for(std::move(origin))));
            const bool is_named = names_documents_ && part.document_name;
            if (is_named) add_name(content, *part.document_name, index);
            follows_image = part.image && !is_named;
        }
        return content;
    }

    void add_tools() {
        const std::vector<tools::Tool>& tools = conversation_.tools;
        made_.tools_tag = tag_for({.message = conversation_.messages.size()});
        if (tools.empty()) return;
        if (!format_.is_generic() && format_.replay().lists_tools) {
            made_.tools = tools;
            return;
        }
        std::vector<TemplateMessage>& turns = made_.turns;
        if (turns.front().role != Role::system) turns.insert(turns.begin(), {.role = Role::system});
        join(turns.front().content, kBlankLine, Text(format_.instructions(tools), made_.tools_tag));
    }

    const Conversation& conversation_;
    const TemplateCapabilities& capabilities_;
    const tools::Format& format_;
    NormalizedMessages made_;
    Text documents_;
    bool names_documents_ = has_several_documents(conversation_);
    size_t named_ = 0;
    std::map<std::string, std::string> called_;  ///< The tools of the calls so far, by id.
    bool is_leading_ = true;                     ///< There have been only system messages so far.
    bool has_answer_ = false;
};

}  // namespace

NormalizedMessages arrange(const Conversation& conversation, const TemplateCapabilities& capabilities,
                           const tools::Format& format) {
    return Arranger(conversation, capabilities, format).run();
}

}  // namespace reprise::chat
