#include "chat/normalized_messages.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <ranges>
#include <string_view>
#include <utility>
#include <vector>

#include "base/printable.h"
#include "chat/history/fitting.h"
#include "chat/history/inline_reasoning.h"
#include "chat/history/pairing.h"
#include "chat/json_escapes.h"
#include "chat/tools/text.h"
#include "chat/variables.h"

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

/// A document that is attached to several messages counts once.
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

/// Clients send back calls that a broken stream left without a name or arguments.
tools::ToolCall completed(tools::ToolCall call) {
    if (call.name.empty()) call.name = "unknown";
    if (tools::is_blank(call.arguments) || call.arguments == "null") call.arguments = "{}";
    if (std::optional<std::string> repaired = without_lone_surrogates(call.arguments))
        call.arguments = *std::move(repaired);
    return call;
}

class Normalizer {
public:
    Normalizer(const Conversation& conversation, const TemplateCapabilities& capabilities,
               const tools::Format& format)
        : conversation_(conversation), capabilities_(capabilities), format_(format) {}

    NormalizedMessages run() && {
        for (const PromptDocument& document : conversation_.documents) add_document(document);
        for (const tools::Tool& tool : conversation_.tools) unloaded_[tool.name] = &tool;
        for (const tools::Tool& tool : listed_) unloaded_.erase(tool.name);
        for (size_t index = 0; index < conversation_.messages.size(); ++index) add_message(index);
        std::vector<TemplateMessage>& turns = result_.turns;
        if (turns.empty()) turns.push_back({.role = Role::system});
        add_tools();
        pair_results(turns, capabilities_, format_, conversation_.ending != Ending::none);
        fit_calls(turns, capabilities_, format_, !listed_.empty());
        // If a document moved with the system text, it would be prefilled again on every turn.
        if (!documents_.empty())
            prepend_to_first(turns, capabilities_.moves_system ? Role::user : Role::system, documents_);
        fit_roles(turns, capabilities_, !result_.tools.empty());
        fit_text_beside_calls(turns, capabilities_, format_);
        if (capabilities_.skips_tagged_users && preserves_reasoning(conversation_.variables))
            hide_later_questions(turns, filler_tag_);
        return std::move(result_);
    }

private:
    uint32_t tag_for(TagSource source) {
        result_.sources.push_back(std::move(source));
        return static_cast<uint32_t>(result_.sources.size() - 1);
    }

    void add_document(const PromptDocument& document) {
        join(documents_, kBlankLine,
             Text(document.text, tag_for({.document_id = document.id, .digest = document.digest()})));
        if (names_documents_) add_name(documents_, document.name, /*message=*/0);
    }

    /// The name comes after the text, so that the first document has the same prefix as when it is alone.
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
        TemplateMessage turn{.role = message.role,
                             .content = content_of(index),
                             .call_id = message.call_id,
                             .tool_name = message.tool_name,
                             .tag = tag_for({.message = index})};
        if (is_leading_ && turn.content.empty() && !message.parts.empty() && !message.parts[0].text.empty())
            return;  // It held only an attribution, or documents.
        if (message.role == Role::assistant) {
            turn.reasoning = Text(message.reasoning, tag_for({.message = index, .is_literal = false}));
            turn.calls.append_range(message.calls | std::views::transform(completed));
            if (!is_prefill(index)) {
                separate_reasoning(turn, index);
                if (is_empty_answer(turn) && !capabilities_.takes_empty_answer) return;
            }
        }
        result_.turns.push_back(std::move(turn));
    }

    [[nodiscard]] bool is_prefill(size_t index) const {
        return conversation_.ending == Ending::prefill && index + 1 == conversation_.messages.size();
    }

    [[nodiscard]] bool is_empty_answer(const TemplateMessage& turn) const {
        return turn.content.empty() && turn.calls.empty() &&
               (turn.reasoning.empty() || format_.replay().reasoning != tools::ReasoningField::block);
    }

    /// An answer is rendered the same way whether its reasoning comes in a field or in its content.
    void separate_reasoning(TemplateMessage& turn, size_t index) {
        const std::vector<Part>& parts = conversation_.messages[index].parts;
        const std::string_view first = parts.empty() ? std::string_view() : parts.front().text;
        if (inline_reasoning_.opens(first)) {
            // A template that has no field for reasoning expects it in the content.
            if (format_.replay().reasoning == tools::ReasoningField::none) return;
            const auto [reasoning, content] = inline_reasoning_.divide(first);
            if (reasoning != turn.reasoning.bytes())
                join(turn.reasoning, kBlankLine,
                     Text(reasoning, tag_for({.message = index, .is_literal = false})));
            Text rest(content, turn.content.first_tag());
            rest.append(turn.content, std::min(first.size(), turn.content.size()), turn.content.size());
            turn.content = std::move(rest);
        }
        turn.content = inline_reasoning_.hide_markers(std::move(turn.content), filler_tag_);
        turn.reasoning = inline_reasoning_.hide_markers(std::move(turn.reasoning), filler_tag_);
    }

    /// The text of a part, or the definition of the tool that it is the first to load.
    std::string text_of(const Part& part) {
        const auto loaded = part.loads_tool ? unloaded_.find(part.text) : unloaded_.end();
        if (loaded == unloaded_.end())
            return is_leading_ ? std::string(without_attribution(part.text)) : part.text;
        const tools::Tool& tool = *loaded->second;
        unloaded_.erase(loaded);
        return fmt::format(
            R"(You can now call this tool: {{"name": {}, "description": {}, "parameters": {}}})",
            tools::json_string(tool.name), tools::json_string(tool.description),
            tool.parameters.empty() ? "{}" : tool.parameters);
    }

    /// Templates print no user's name. It matters only from the second user on, and earlier turns must stay.
    bool names(const std::string& speaker) {
        if (speaker.empty()) return false;
        if (first_speaker_.empty()) first_speaker_ = speaker;
        has_several_speakers_ |= speaker != first_speaker_;
        return has_several_speakers_;
    }

    Text content_of(size_t index) {
        const Message& message = conversation_.messages[index];
        Text content;
        if (names(message.speaker)) content = Text(message.speaker + ":", tag_for({.message = index}));
        // `llama-server` joins the parts of an assistant prefill with a different separator.
        const std::string_view separator = is_prefill(index) ? kBlankLine : "\n";
        bool follows_image = false;
        for (const Part& part : message.parts) {
            // A document that is added later stays in its message. Moving it to the front would invalidate
            // the cached conversation.
            if (!part.document_id.empty() && !has_answer_) {
                add_document(
                    {.id = part.document_id, .text = part.text, .name = part.document_name.value_or("")});
                continue;
            }
            TagSource source{.message = index,
                             .is_literal = message.role != Role::assistant,
                             .is_breakpoint = part.is_breakpoint,
                             .image = part.image};
            if (!part.document_id.empty() || part.document_name || (part.is_breakpoint && is_leading_))
                source.document_id = part.document_id;
            if (part.document_name && part.document_id.empty()) source.digest = digest_of_text(part.text);
            join(content, part.image || follows_image ? "" : separator,
                 Text(text_of(part), tag_for(std::move(source))));
            const bool is_named = names_documents_ && part.document_name;
            if (is_named) add_name(content, *part.document_name, index);
            follows_image = part.image && !is_named;
        }
        return content;
    }

    void add_tools() {
        result_.tools_tag = tag_for({.message = conversation_.messages.size()});
        if (listed_.empty()) return;
        if (!format_.is_generic() && format_.replay().lists_tools) {
            result_.tools = listed_;
            return;
        }
        std::vector<TemplateMessage>& turns = result_.turns;
        if (turns.front().role != Role::system) turns.insert(turns.begin(), {.role = Role::system});
        join(turns.front().content, kBlankLine, Text(format_.instructions(listed_), result_.tools_tag));
    }

    const Conversation& conversation_;
    const TemplateCapabilities& capabilities_;
    const tools::Format& format_;
    NormalizedMessages result_;
    Text documents_;
    bool names_documents_ = has_several_documents(conversation_);
    size_t named_ = 0;
    std::string first_speaker_;
    bool has_several_speakers_ = false;
    InlineReasoning inline_reasoning_{format_, conversation_.has_inline_reasoning};
    uint32_t filler_tag_ = tag_for({.is_filler = true});
    std::vector<tools::Tool> listed_ = conversation_.listed_tools();
    std::map<std::string, const tools::Tool*> unloaded_;  ///< The deferred tools that are not yet defined.
    bool is_leading_ = true;                              ///< There have been only system messages so far.
    bool has_answer_ = false;
};

}  // namespace

NormalizedMessages normalize_messages(const Conversation& conversation,
                                      const TemplateCapabilities& capabilities, const tools::Format& format) {
    return Normalizer(conversation, capabilities, format).run();
}

}  // namespace reprise::chat
