#include "chat/history/fitting.h"

#include <algorithm>
#include <ranges>
#include <string_view>
#include <utility>

#include "chat/history/pairing.h"
#include "chat/tools/text.h"

namespace reprise::chat {
namespace {

using jinja::Text;

void prepend(TemplateMessage& turn, Text text) {
    join(text, kBlankLine, turn.content);
    turn.content = std::move(text);
}

/// Whether a user's text holds only what an agent adds to a result by itself.
bool is_reminder(std::string_view text) {
    constexpr std::string_view kLoaded = "Tool loaded.";
    constexpr std::string_view kOpen = "<system-reminder>";
    constexpr std::string_view kClose = "</system-reminder>";
    for (text = tools::trim(text); text.starts_with(kLoaded) || text.starts_with(kOpen);) {
        const std::string_view end = text.starts_with(kOpen) ? kClose : kLoaded;
        if (!text.contains(end)) return false;
        text = tools::trim(tools::after(text, end));
    }
    return text.empty();
}

/// As a user's turn, a reminder would end the tool loop, and templates then drop the loop's reasoning.
void join_reminders(std::vector<TemplateMessage>& turns, const TemplateCapabilities& capabilities) {
    for (TemplateMessage& turn : std::exchange(turns, {})) {
        const bool joins = !turns.empty() && turns.back().role == Role::tool &&
                           ((turn.role == Role::system && !capabilities.takes_system_after_result) ||
                            (turn.role == Role::user && is_reminder(turn.content.bytes())));
        if (joins) {
            turns.back().absorb(std::move(turn));
        } else {
            turns.push_back(std::move(turn));
        }
    }
}

/// Gives each call a turn of its own, followed by its result.
void one_call_at_a_time(std::vector<TemplateMessage>& turns) {
    std::vector<TemplateMessage> given = std::exchange(turns, {});
    for (auto turn = given.begin(); turn != given.end();) {
        std::vector<tools::ToolCall> calls = std::exchange(turn->calls, {});
        const uint32_t tag = turn->tag;
        turns.push_back(std::move(*turn++));
        for (size_t index = 0; index < calls.size(); ++index) {
            if (index > 0) turns.push_back({.role = Role::assistant, .tag = tag});
            turns.back().calls.push_back(std::move(calls[index]));
            if (turn != given.end()) turns.push_back(std::move(*turn++));
        }
    }
}

void write_calls_out(TemplateMessage& turn, const tools::Format& format) {
    const std::vector<tools::ToolCall> calls = std::exchange(turn.calls, {});
    if (!format.is_generic() && !format.replay().prints_calls) {
        turn.content.append(format.calls_text(calls, !turn.content.empty()));
        return;
    }
    for (const tools::ToolCall& call : calls)
        join(turn.content, "\n", Text(tools::generic_call_text(call), turn.tag));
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
        if (!turns.empty() && must_merge(turns.back(), turn, capabilities, is_leading)) {
            turns.back().absorb(std::move(turn));
        } else {
            turns.push_back(std::move(turn));
        }
    }
}

bool is_question(const TemplateMessage& turn) {
    return turn.role == Role::user && !tools::trim(turn.content.bytes()).starts_with(kResultOpen);
}

void add_first_user(std::vector<TemplateMessage>& turns, const TemplateCapabilities& capabilities,
                    bool lists_tools) {
    const auto first =
        std::ranges::find_if(turns, [](const TemplateMessage& turn) { return turn.role != Role::system; });
    const bool has_other_first = first != turns.end() && first->role != Role::user;
    if ((!capabilities.takes_no_user && std::ranges::none_of(turns, is_question)) ||
        (!capabilities.takes_assistant_first && has_other_first) ||
        (capabilities.lists_tools_in_first_turn && lists_tools && (has_other_first || first == turns.end())))
        turns.insert(first, {.role = Role::user});
}

}  // namespace

void fit_calls(std::vector<TemplateMessage>& turns, const TemplateCapabilities& capabilities,
               const tools::Format& format, bool has_tools) {
    join_reminders(turns, capabilities);
    if (!format.is_generic() && !format.replay().several_calls) one_call_at_a_time(turns);
    const bool writes_results_out = !capabilities.takes_results || (format.is_generic() && has_tools);
    const bool writes_calls_out =
        !capabilities.takes_calls || format.is_generic() || !format.replay().prints_calls;
    for (TemplateMessage& turn : turns) {
        if (turn.role == Role::tool && writes_results_out) turn = result_written_out(turn);
        if (!turn.calls.empty() && writes_calls_out) write_calls_out(turn, format);
    }
}

void fit_roles(std::vector<TemplateMessage>& turns, const TemplateCapabilities& capabilities,
               bool lists_tools) {
    merge_roles(turns, capabilities);
    add_first_user(turns, capabilities, lists_tools);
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

void fit_text_beside_calls(std::vector<TemplateMessage>& turns, const TemplateCapabilities& capabilities,
                           const tools::Format& format) {
    const auto preamble = format.preamble_markers();
    for (TemplateMessage& turn : std::exchange(turns, {})) {
        const bool has_both = !turn.calls.empty() && !turn.content.empty();
        const bool is_lost = has_both && !capabilities.takes_content_with_calls;
        if (has_both && preamble) {
            // The template would print it as reasoning, and so drop it once the loop has its answer.
            turn.text_before_calls = Text(preamble->first);
            turn.text_before_calls.append(std::exchange(turn.content, {}));
            turn.text_before_calls.append(preamble->second);
        } else if (has_both && format.replay().reasoning == tools::ReasoningField::thinking &&
                   !turn.reasoning.empty()) {
            // These templates have one field for both, and raise an error if both are set.
            join(turn.reasoning, kBlankLine, std::exchange(turn.content, {}));
        } else if (is_lost && format.marks_content() && capabilities.takes_several_assistants) {
            turns.push_back({.role = Role::assistant,
                             .content = std::exchange(turn.content, {}),
                             .reasoning = std::exchange(turn.reasoning, {})});
        } else if (is_lost) {
            turn.text_before_calls = std::exchange(turn.content, {});
        }
        turns.push_back(std::move(turn));
    }
}

void hide_later_questions(std::vector<TemplateMessage>& turns, uint32_t filler_tag) {
    bool is_first = true;
    for (TemplateMessage& turn : turns) {
        if (!is_question(turn) || std::exchange(is_first, false)) continue;
        const std::string_view text = turn.content.bytes();
        const size_t end = tools::trim_back(text).size();
        const size_t begin = end - tools::trim(text).size();
        Text wrapped = turn.content.slice(0, begin);
        wrapped.append(kResultOpen, filler_tag);
        wrapped.append(turn.content, begin, end);
        wrapped.append(kResultClose, filler_tag);
        wrapped.append(turn.content, end, text.size());
        turn.content = std::move(wrapped);
    }
}

void prepend_to_first(std::vector<TemplateMessage>& turns, Role role, const Text& text) {
    auto place = turns.begin();
    while (role == Role::user && place != turns.end() && place->role == Role::system) ++place;
    if (place == turns.end() || place->role != role) place = turns.insert(place, {.role = role});
    prepend(*place, text);
}

}  // namespace reprise::chat
