#include "chat/normalized_messages.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <ranges>
#include <string_view>
#include <utility>
#include <vector>

#include "base/printable.h"
#include "chat/capabilities.h"
#include "chat/template_input.h"
#include "chat/tools/format.h"

namespace reprise::chat {
namespace {

using jinja::Text;

/// Appends `more`, after `separator` unless either text is empty.
void join(Text& text, std::string_view separator, const Text& more) {
    if (!text.empty() && !more.empty()) text.append(separator);
    text.append(more);
}

// The next functions rewrite a list of turns, which is never empty. What happens to a turn does not depend on
// later turns, so a conversation that grows keeps its prefix.

void prepend(TemplateMessage& turn, Text text) {
    join(text, kBlankLine, turn.content);
    turn.content = std::move(text);
}

/// Gives each call a turn of its own, followed by its result.
std::vector<TemplateMessage> one_call_at_a_time(std::vector<TemplateMessage> turns) {
    std::vector<TemplateMessage> split;
    for (auto turn = turns.begin(); turn != turns.end();) {
        TemplateMessage first = std::move(*turn++);
        std::vector<tools::ToolCall> calls = std::exchange(first.calls, {});
        const auto results_end =
            std::ranges::find_if(turn, calls.empty() ? turn : turns.end(),
                                 [](const TemplateMessage& next) { return next.role != Role::tool; });
        const uint32_t tag = first.tag;
        split.push_back(std::move(first));
        for (size_t i = 0; i < calls.size(); ++i) {
            if (i > 0) split.push_back({.role = Role::assistant, .tag = tag});
            const auto result = std::ranges::find(turn, results_end, calls[i].id, &TemplateMessage::call_id);
            split.back().calls.push_back(std::move(calls[i]));
            if (result != results_end) std::iter_swap(turn, result);
            if (turn != results_end) split.push_back(std::move(*turn++));
        }
    }
    return split;
}

void write_calls_out(TemplateMessage& turn, const tools::Format& format) {
    const std::vector<tools::ToolCall> calls = std::exchange(turn.calls, {});
    if (!format.is_generic()) {
        turn.content.append(format.calls_text(calls, !turn.content.empty()));
        return;
    }
    for (const tools::ToolCall& call : calls)
        join(turn.content, "\n", Text(tools::generic_call_text(call), turn.tag));
}

/// Renders a tool result as plain text. The content keeps its own tags, by which its images are found.
Text result_written_out(const TemplateMessage& result) {
    const Text frame(tools::generic_result_text(result.tool_name, ""), result.tag);
    const size_t last_line = frame.bytes().rfind('\n');
    Text text = frame.slice(0, last_line);
    text.append(result.content);
    text.append(frame, last_line, frame.size());
    return text;
}

/// Whether `next` must be merged into `last` for the template to accept them.
bool must_merge(const TemplateMessage& last, const TemplateMessage& next,
                const TemplateCapabilities& capabilities, bool is_leading) {
    if (last.role == Role::tool) return next.role == Role::user && !capabilities.takes_user_after_result;
    if (last.role != next.role) return false;
    if (last.role == Role::system) return is_leading && !capabilities.takes_several_systems;
    if (last.role == Role::user) return !capabilities.takes_several_users;
    return last.calls.empty() && !capabilities.takes_several_assistants;
}

void merge_roles(std::vector<TemplateMessage>& turns, const TemplateCapabilities& capabilities) {
    bool is_leading = true;
    for (TemplateMessage& turn : std::exchange(turns, {})) {
        is_leading &= turn.role == Role::system;
        if (turn.role == Role::system && !is_leading && !capabilities.takes_later_system)
            turn.role = Role::user;
        if (turns.empty() || !must_merge(turns.back(), turn, capabilities, is_leading)) {
            turns.push_back(std::move(turn));
            continue;
        }
        join(turns.back().content, kBlankLine, turn.content);
        join(turns.back().reasoning, kBlankLine, turn.reasoning);
        if (turn.calls.empty()) continue;
        turns.back().calls = std::move(turn.calls);
        turns.back().tag = turn.tag;
    }
}

/// Puts `text` at the start of the leading system turn, or of the first user turn. Adds that turn if it is
/// missing.
void prepend_to_first(std::vector<TemplateMessage>& turns, Role role, const Text& text) {
    auto place = turns.begin();
    while (role == Role::user && place != turns.end() && place->role == Role::system) ++place;
    if (place == turns.end() || place->role != role) place = turns.insert(place, {.role = role});
    prepend(*place, text);
}

/// Splits parallel calls if the template takes only one per turn, and writes calls and results as plain text
/// if it would not render them.
void place_calls(std::vector<TemplateMessage>& turns, const TemplateCapabilities& capabilities,
                 const tools::Format& format, bool has_tools) {
    if (!format.is_generic() && !format.replay().several_calls) turns = one_call_at_a_time(std::move(turns));
    const bool writes_results_out = !capabilities.takes_results || (format.is_generic() && has_tools);
    for (TemplateMessage& turn : turns) {
        if (turn.role == Role::tool && writes_results_out) turn = {.content = result_written_out(turn)};
        if (turn.calls.empty()) continue;
        if (format.is_generic() || !format.replay().prints_calls) {
            write_calls_out(turn, format);
        } else if (format.replay().reasoning == tools::ReasoningField::thinking && !turn.reasoning.empty()) {
            // These templates have one field for both, and raise an error if both are set.
            join(turn.reasoning, kBlankLine, std::exchange(turn.content, {}));
        } else if (!capabilities.takes_content_with_calls) {
            turn.content = {};
        }
    }
}

/// Merges turns and changes their roles until the template accepts the order of roles.
void fit_roles(std::vector<TemplateMessage>& turns, const TemplateCapabilities& capabilities) {
    merge_roles(turns, capabilities);
    const auto first =
        std::ranges::find_if(turns, [](const TemplateMessage& turn) { return turn.role != Role::system; });
    if (first == turns.end() ? !capabilities.takes_no_user
                             : first->role != Role::user && !capabilities.takes_assistant_first)
        turns.insert(first, {.role = Role::user});
    if (turns.front().role != Role::system) return;

    // A template that moves the system text to the last user's message drops it when another follows that.
    const bool is_dropped = capabilities.moves_system && turns.back().role != Role::user;
    if (capabilities.takes_system && !is_dropped) return;
    const Text system = std::move(turns.front().content);
    turns.erase(turns.begin());
    const auto last_user = std::ranges::find_last(turns, Role::user, &TemplateMessage::role);
    if (is_dropped && !last_user.empty()) {
        prepend(last_user.front(), system);
    } else {
        prepend_to_first(turns, Role::user, system);
    }
}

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

class Normalizer {
public:
    Normalizer(const Conversation& conversation, const TemplateCapabilities& capabilities,
               const tools::Format& format)
        : conversation_(conversation), capabilities_(capabilities), format_(format) {}

    NormalizedMessages run() && {
        for (const PromptDocument& document : conversation_.documents) add_document(document);
        for (size_t index = 0; index < conversation_.messages.size(); ++index) add_message(index);
        std::vector<TemplateMessage>& turns = result_.turns;
        if (turns.empty()) turns.push_back({.role = Role::system});
        add_tools();
        place_calls(turns, capabilities_, format_, !conversation_.tools.empty());
        // If a document moved with the system text, it would be prefilled again on every turn.
        if (!documents_.empty())
            prepend_to_first(turns, capabilities_.moves_system ? Role::user : Role::system, documents_);
        fit_roles(turns, capabilities_);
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
        result_.turns.push_back(std::move(turn));
    }

    Text content_of(size_t index) {
        const Message& message = conversation_.messages[index];
        Text content;
        // `llama-server` joins the parts of an assistant prefill with a different separator.
        const bool is_prefill =
            conversation_.ending == Ending::prefill && index + 1 == conversation_.messages.size();
        const std::string_view separator = is_prefill ? kBlankLine : "\n";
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
            const std::string_view text = is_leading_ ? without_attribution(part.text) : part.text;
            join(content, part.image || follows_image ? "" : separator,
                 Text(std::string(text), tag_for(std::move(source))));
            const bool is_named = names_documents_ && part.document_name;
            if (is_named) add_name(content, *part.document_name, index);
            follows_image = part.image && !is_named;
        }
        return content;
    }

    void add_tools() {
        const std::vector<tools::Tool>& tools = conversation_.tools;
        result_.tools_tag = tag_for({.message = conversation_.messages.size()});
        if (tools.empty()) return;
        if (!format_.is_generic() && format_.replay().lists_tools) {
            result_.tools = tools;
            return;
        }
        std::vector<TemplateMessage>& turns = result_.turns;
        if (turns.front().role != Role::system) turns.insert(turns.begin(), {.role = Role::system});
        join(turns.front().content, kBlankLine, Text(format_.instructions(tools), result_.tools_tag));
    }

    const Conversation& conversation_;
    const TemplateCapabilities& capabilities_;
    const tools::Format& format_;
    NormalizedMessages result_;
    Text documents_;
    bool names_documents_ = has_several_documents(conversation_);
    size_t named_ = 0;
    std::map<std::string, std::string> called_;  ///< The tool name of each call so far, by call id.
    bool is_leading_ = true;                     ///< There have been only system messages so far.
    bool has_answer_ = false;
};

}  // namespace

NormalizedMessages normalize_messages(const Conversation& conversation,
                                      const TemplateCapabilities& capabilities, const tools::Format& format) {
    return Normalizer(conversation, capabilities, format).run();
}

}  // namespace reprise::chat
