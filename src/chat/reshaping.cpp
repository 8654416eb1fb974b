#include "chat/reshaping.h"

#include <algorithm>
#include <ranges>
#include <utility>

namespace reprise::chat {
namespace {

using jinja::Text;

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

/// The content keeps its own marks, by which its images are found.
Text result_written_out(const TemplateMessage& result) {
    const Text frame(tools::generic_result_text(result.tool_name, ""), result.tag);
    const size_t last_line = frame.bytes().rfind('\n');
    Text text = frame.slice(0, last_line);
    text.append(result.content);
    text.append(frame, last_line, frame.size());
    return text;
}

/// Whether the template needs `next` to be part of `last`.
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

}  // namespace

void join(Text& text, std::string_view separator, const Text& more) {
    if (!text.empty() && !more.empty()) text.append(separator);
    text.append(more);
}

void open_with(std::vector<TemplateMessage>& turns, Role role, const Text& text) {
    auto place = turns.begin();
    while (role == Role::user && place != turns.end() && place->role == Role::system) ++place;
    if (place == turns.end() || place->role != role) place = turns.insert(place, {.role = role});
    prepend(*place, text);
}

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
            // Such templates have one place for both, and refuse to choose.
            join(turn.reasoning, kBlankLine, std::exchange(turn.content, {}));
        } else if (!capabilities.takes_content_with_calls) {
            turn.content = {};
        }
    }
}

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
        open_with(turns, Role::user, system);
    }
}

}  // namespace reprise::chat
