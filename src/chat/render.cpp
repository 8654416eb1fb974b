#include "chat/render.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <utility>

#include "base/error.h"
#include "base/log.h"
#include "chat/normalized_messages.h"
#include "chat/shown_tools.h"
#include "chat/template.h"
#include "chat/tools/text.h"

namespace reprise::chat {
namespace {

using jinja::TaggedRange;
using jinja::Text;

/// Inserts each turn's `text_before_calls` where the model wrote it: before the marker that opens its calls.
Text with_texts_before_calls(const Text& text, std::span<const TemplateMessage> turns,
                             const tools::Format& format) {
    std::map<uint32_t, const Text*> pending;
    for (const TemplateMessage& turn : turns) {
        if (!turn.text_before_calls.empty()) pending[turn.tag] = &turn.text_before_calls;
    }
    if (pending.empty()) return text;
    const tools::ToolCall sample{.id = "\x1A", .name = "\x1A"};
    const std::string marker(
        tools::before(format.calls_text({&sample, 1}, /*follows_content=*/false), "\x1A"));
    Text whole;
    size_t done = 0;
    for (const TaggedRange& range : text.tagged_ranges()) {
        const auto found = pending.extract(range.tag);
        if (!found) continue;
        const std::string_view passed = std::string_view(text.bytes()).substr(done, range.begin - done);
        // A template may print only the end of the marker before later calls.
        std::string_view printed = marker;
        while (!passed.ends_with(printed)) printed.remove_prefix(tools::lexemes(printed).front().size());
        size_t place = range.begin - printed.size();
        // A preamble ends with the turn's header, which the space belongs after.
        if (format.preamble_markers() && place > done && text.bytes()[place - 1] == ' ') --place;
        whole.append(text, std::exchange(done, place), place);
        whole.append(*found.mapped());
    }
    whole.append(text, done, text.size());
    return whole;
}

/// Removes the fillers. The template sees only a placeholder in the text where an image is, so what it would
/// do differently for an image is also done here.
Text closed_up(const Text& text, std::span<const TagSource> sources,
               const TemplateCapabilities& capabilities) {
    Text rest;
    size_t done = 0;
    const auto remove = [&](size_t begin, size_t end) { rest.append(text, std::exchange(done, end), begin); };
    for (const auto& [begin, end, tag] : text.tagged_ranges()) {
        if (sources[tag].is_filler) remove(begin, end);
        if (capabilities.omits_space_before_image && sources[tag].image && begin > 0 &&
            text.bytes()[begin - 1] == ' ' && text.tag_at(begin - 1) == 0)
            remove(begin - 1, begin);
    }
    rest.append(text, done, text.size());
    return rest;
}

Text render_turns(const ChatTemplate& chat_template, const TemplateInput& input,
                  std::span<const TagSource> sources) {
    return closed_up(
        with_texts_before_calls(chat_template.render(input), input.turns, chat_template.format()), sources,
        chat_template.capabilities());
}

/// Renders the conversation with its last turn left open, for assistant prefill. `input` ends with that turn,
/// whose texts come from `last_message`.
Text render_with_prefill(const ChatTemplate& chat_template, TemplateInput input,
                         std::span<const TagSource> sources, size_t last_message) {
    const TemplateMessage& last = input.turns.back();
    const std::string& words = (last.content.empty() ? last.reasoning : last.content).bytes();
    input.opens_answer = false;
    Text text;
    try {
        text = render_turns(chat_template, input, sources);
    } catch (const Error& refusal) {
        log::debug("the prefill follows the generation prompt as it is: {}", refusal.what());
    }
    const auto found =
        std::ranges::find_last(text.tagged_ranges(), last_message,
                               [&](const TaggedRange& range) { return sources[range.tag].message; });
    if (found.empty()) {
        input.turns = input.turns.first(input.turns.size() - 1);
        input.opens_answer = true;
        text = render_turns(chat_template, input, sources);
        text.append(closed_up(last.content, sources, chat_template.capabilities()));
        return text;
    }
    // Templates trim white space, but the model must continue from the exact text.
    const TaggedRange range = found.front();
    const std::string_view rendered =
        std::string_view(text.bytes()).substr(range.begin, range.end - range.begin);
    text = text.slice(0, range.begin + (rendered.find_last_not_of(kWhiteSpace) + 1));
    text.append(std::string_view(words).substr(words.find_last_not_of(kWhiteSpace) + 1));
    return text;
}

/// Where `whole` diverges from `history`, which is the same conversation without a generation prompt.
size_t divergence_point(std::string_view whole, std::string_view history) {
    const auto common = static_cast<size_t>(std::ranges::mismatch(whole, history).in1 - whole.begin());
    if (common == history.size()) return common;
    // The two continue with different markers, which may share their first bytes.
    return whole.substr(0, common).find_last_of(" \n>]") + 1;
}

/// The number of turns before the first answer to the user's last message. Zero if the user has sent none.
size_t turns_before_loop(std::span<const TemplateMessage> turns) {
    const auto from_user = std::ranges::find_last(turns, Role::user, &TemplateMessage::role);
    if (from_user.empty()) return 0;
    return static_cast<size_t>(std::ranges::find(from_user, Role::assistant, &TemplateMessage::role) -
                               turns.begin());
}

/// Locates each part of the request in `text`, by its tag. The last gap starts after the last tagged range of
/// a message other than `open_message`.
Rendering trace(const Text& text, std::span<const TagSource> sources, std::optional<size_t> open_message) {
    Rendering rendering{.text = text.bytes()};
    std::vector<size_t> begins(sources.size());
    std::vector<size_t> ends(sources.size());
    const TaggedRange* previous = nullptr;
    for (const TaggedRange& range : text.tagged_ranges()) {
        const TagSource& source = sources[range.tag];
        if (ends[range.tag] == 0) begins[range.tag] = range.begin;
        ends[range.tag] = range.end;
        if (source.is_literal) rendering.literals.push_back({.begin = range.begin, .end = range.end});
        if (source.image) rendering.images.push_back({{range.begin, range.end}, source.image});
        if (source.message == open_message) continue;
        if (previous != nullptr && sources[previous->tag].message != source.message)
            rendering.gaps.push_back({.begin = previous->end, .end = range.begin});
        previous = &range;
    }
    rendering.gaps.push_back({.begin = previous == nullptr ? 0 : previous->end, .end = text.size()});

    for (const auto& [source, begin, end] : std::views::zip(sources, begins, ends)) {
        if (end > 0 && source.document_id) {
            rendering.documents.push_back(
                {.id = *source.document_id, .end = end, .begin = begin, .digest = source.digest});
        } else if (end > 0 && source.is_breakpoint) {
            rendering.breakpoints.push_back(end);
        }
    }
    std::ranges::sort(rendering.documents, {}, &DocumentEnd::end);
    std::ranges::sort(rendering.breakpoints);
    return rendering;
}

Rendering render_within(const ChatTemplate& chosen, const Conversation& conversation,
                        const TemplateCapabilities& capabilities) {
    NormalizedMessages normalized = normalize_messages(conversation, capabilities, chosen.format());
    normalized.tools = shown_tools(chosen, normalized.tools);
    TemplateInput input{.turns = normalized.turns,
                        .tools = normalized.tools,
                        .tools_tag = normalized.tools_tag,
                        .variables = conversation.variables,
                        .opens_answer = conversation.ending == Ending::new_turn};
    const bool has_prefill = conversation.ending == Ending::prefill;
    const size_t last_message = conversation.messages.size() - 1;
    Rendering rendering =
        has_prefill
            ? trace(render_with_prefill(chosen, input, normalized.sources, last_message), normalized.sources,
                    last_message)
            : trace(render_turns(chosen, input, normalized.sources), normalized.sources, std::nullopt);
    if (conversation.ending == Ending::none || (has_prefill && input.turns.size() == 1)) return rendering;

    if (has_prefill) input.turns = input.turns.first(input.turns.size() - 1);
    input.opens_answer = false;
    const size_t start =
        divergence_point(rendering.text, render_turns(chosen, input, normalized.sources).bytes());
    if (start >= rendering.gaps.back().begin && start < rendering.text.size()) rendering.answer_start = start;

    const size_t asked = turns_before_loop(input.turns);
    if (asked > 0 && asked < input.turns.size()) {
        input.turns = input.turns.first(asked);
        try {
            rendering.loop_start =
                divergence_point(rendering.text, render_turns(chosen, input, normalized.sources).bytes());
        } catch (const Error& refusal) {
            log::debug("the start of the tool loop is unknown: {}", refusal.what());
        }
    } else if (!conversation.tools.empty()) {
        rendering.loop_start = rendering.answer_start;
    }
    return rendering;
}

}  // namespace

Rendering render_chat(const ChatTemplate& chat_template, const Conversation& conversation) {
    const ChatTemplate& chosen = chat_template.choose(!conversation.tools.empty());
    try {
        return render_within(chosen, conversation, chosen.capabilities());
    } catch (const Error& refusal) {
        // The probes cannot find every rule of a template, and a client sends a refused history for ever.
        Rendering rendering = render_within(chosen, conversation, chosen.capabilities().plainest());
        log::warning("the chat template refuses a conversation, so it gets that as plain turns");
        log::debug("{}", refusal.what());
        return rendering;
    }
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
