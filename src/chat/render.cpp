#include "chat/render.h"

#include <algorithm>
#include <ranges>

#include "chat/normalized_messages.h"
#include "chat/template.h"

namespace reprise::chat {
namespace {

using jinja::TaggedRange;
using jinja::Text;

/// The conversation with its last turn left open. `script` ends with that turn, whose texts are the last
/// message's.
Text print_with_prefill(const ChatTemplate& chat_template, TemplateInput script,
                        std::span<const TagSource> origins, size_t last_message) {
    const TemplateMessage& last = script.turns.back();
    const std::string& words = (last.content.empty() ? last.reasoning : last.content).bytes();
    script.opens_answer = false;
    Text text = chat_template.print(script);
    const auto found = std::ranges::find_last(
        text.marks(), last_message, [&](const TaggedRange& mark) { return origins[mark.tag].message; });
    if (found.empty()) {
        script.turns = script.turns.first(script.turns.size() - 1);
        script.opens_answer = true;
        text = chat_template.print(script);
        text.append(last.content);
        return text;
    }
    // Templates trim, but the model is to go on from the very text.
    const TaggedRange mark = found.front();
    const std::string_view printed = std::string_view(text.bytes()).substr(mark.begin, mark.end - mark.begin);
    text = text.slice(0, mark.begin + (printed.find_last_not_of(kWhiteSpace) + 1));
    text.append(std::string_view(words).substr(words.find_last_not_of(kWhiteSpace) + 1));
    return text;
}

/// Where `whole` leaves `history`, which is the same conversation without a generation prompt.
size_t parting(std::string_view whole, std::string_view history) {
    const auto common = static_cast<size_t>(std::ranges::mismatch(whole, history).in1 - whole.begin());
    if (common == history.size()) return common;
    // The two go on with different markers, which may start alike.
    return whole.substr(0, common).find_last_of(" \n>]") + 1;
}

/// Finds the origins in `text`. The last gap starts after the last mark of a message other than
/// `open_message`.
Rendering trace(const Text& text, std::span<const TagSource> origins, std::optional<size_t> open_message) {
    Rendering rendering{.text = text.bytes()};
    std::vector<size_t> begins(origins.size());
    std::vector<size_t> ends(origins.size());
    const TaggedRange* previous = nullptr;
    for (const TaggedRange& mark : text.marks()) {
        const TagSource& origin = origins[mark.tag];
        if (ends[mark.tag] == 0) begins[mark.tag] = mark.begin;
        ends[mark.tag] = mark.end;
        if (origin.is_literal) rendering.literals.push_back({.begin = mark.begin, .end = mark.end});
        if (origin.image) rendering.images.push_back({{mark.begin, mark.end}, origin.image});
        if (origin.message == open_message) continue;
        if (previous != nullptr && origins[previous->tag].message != origin.message)
            rendering.gaps.push_back({.begin = previous->end, .end = mark.begin});
        previous = &mark;
    }
    rendering.gaps.push_back({.begin = previous == nullptr ? 0 : previous->end, .end = text.size()});

    for (const auto& [origin, begin, end] : std::views::zip(origins, begins, ends)) {
        if (end > 0 && origin.document_id) {
            rendering.documents.push_back(
                {.id = *origin.document_id, .end = end, .begin = begin, .digest = origin.digest});
        } else if (end > 0 && origin.is_breakpoint) {
            rendering.breakpoints.push_back(end);
        }
    }
    std::ranges::sort(rendering.documents, {}, &DocumentEnd::end);
    std::ranges::sort(rendering.breakpoints);
    return rendering;
}

}  // namespace

Rendering render_chat(const ChatTemplate& chat_template, const Conversation& conversation) {
    const ChatTemplate& chosen = chat_template.choose(!conversation.tools.empty());
    const NormalizedMessages arranged = arrange(conversation, chosen.capabilities(), chosen.format());
    TemplateInput script{.turns = arranged.turns,
                         .tools = arranged.tools,
                         .tools_tag = arranged.tools_tag,
                         .variables = conversation.variables,
                         .opens_answer = conversation.ending == Ending::new_turn};
    const bool has_prefill = conversation.ending == Ending::prefill;
    const size_t last_message = conversation.messages.size() - 1;
    Rendering rendering = has_prefill
                              ? trace(print_with_prefill(chosen, script, arranged.origins, last_message),
                                      arranged.origins, last_message)
                              : trace(chosen.print(script), arranged.origins, std::nullopt);
    if (conversation.ending == Ending::none || (has_prefill && script.turns.size() == 1)) return rendering;

    if (has_prefill) script.turns = script.turns.first(script.turns.size() - 1);
    script.opens_answer = false;
    const size_t start = parting(rendering.text, chosen.print(script).bytes());
    if (start >= rendering.gaps.back().begin && start < rendering.text.size()) rendering.answer_start = start;
    return rendering;
}

Rendering render_completion(std::string_view prompt, std::span<const PromptDocument> documents) {
    Rendering rendering;
    for (const PromptDocument& document : documents) {
        if (!rendering.documents.empty()) rendering.text += kBlankLine;
        const size_t begin = rendering.text.size();
        rendering.text += document.text;
        rendering.documents.push_back(
            {.id = document.id, .end = rendering.text.size(), .begin = begin, .digest = document.digest()});
    }
    if (!documents.empty()) rendering.literals.push_back({.begin = 0, .end = rendering.text.size()});
    rendering.text += prompt;
    return rendering;
}

}  // namespace reprise::chat
