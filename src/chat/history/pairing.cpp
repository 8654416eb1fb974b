#include "chat/history/pairing.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <optional>
#include <ranges>
#include <set>
#include <span>
#include <string_view>
#include <utility>

#include "chat/tools/ids.h"

namespace reprise::chat {
namespace {

constexpr const char* kNoResult = "[This call has no result.]";

/// Some clients store each call of a turn as a message of its own, and send the results after the last.
void join_divided_turns(std::vector<TemplateMessage>& turns) {
    std::vector<TemplateMessage> given = std::exchange(turns, {});
    for (auto turn = given.begin(); turn != given.end();) {
        const auto answers_end = std::ranges::find_if(
            turn, given.end(), [](const TemplateMessage& next) { return next.role != Role::assistant; });
        if (answers_end == turn) {
            turns.push_back(std::move(*turn++));
            continue;
        }
        std::set<std::string_view> answered;
        for (auto next = answers_end; next != given.end() && next->role != Role::assistant; ++next) {
            if (next->role == Role::tool) answered.insert(next->call_id);
        }
        const auto is_answered = [&](const tools::ToolCall& call) { return answered.contains(call.id); };
        for (bool is_open = false; turn != answers_end; ++turn) {
            if (is_open) {
                turns.back().absorb(std::move(*turn));
            } else {
                is_open = std::ranges::any_of(turns.emplace_back(std::move(*turn)).calls, is_answered);
            }
        }
    }
}

/// Finds the call that each result answers, among those of one turn.
class ResultMatcher {
public:
    /// `following` may have turns of any role.
    ResultMatcher(std::span<const tools::ToolCall> calls, std::span<const TemplateMessage> following)
        : calls_(calls), following_(following), is_answered_(calls.size()), call_of_(following.size()) {}

    /// For each of the following turns, the index of its call, if it has one.
    std::vector<std::optional<size_t>> run() && {
        std::map<std::string_view, size_t> by_id;
        std::set<std::string_view> names;
        for (size_t index = 0; index < calls_.size(); ++index) {
            if (!calls_[index].id.empty()) by_id[calls_[index].id] = index;
            names.insert(calls_[index].name);
        }
        const auto has_id = [&](const TemplateMessage& result) {
            return !result.call_id.empty() && !by_id.empty();
        };
        match({.id = true, .name = true}, has_id);
        match({.id = true}, has_id);
        match({.name = true}, [&](const TemplateMessage& result) { return !has_id(result); });
        match({}, [&](const TemplateMessage& result) {
            return !has_id(result) && !names.contains(result.tool_name);
        });
        // A call that the client ran again has several results.
        for (const auto& [turn, call] : std::views::zip(following_, call_of_)) {
            if (!call && turn.role == Role::tool && by_id.contains(turn.call_id)) call = by_id[turn.call_id];
        }
        return std::move(call_of_);
    }

private:
    struct Compared {
        bool id = false;
        bool name = false;
    };

    /// Gives each result that is left and is eligible the first unanswered call that compares equal.
    void match(Compared compared, const auto& is_eligible) {
        using CallKey = std::pair<std::string_view, std::string_view>;
        const auto key = [&](std::string_view id, std::string_view name) {
            return CallKey(compared.id ? id : "", compared.name ? name : "");
        };
        std::multimap<CallKey, size_t> unanswered;
        for (size_t index = 0; index < calls_.size(); ++index) {
            if (!is_answered_[index]) unanswered.emplace(key(calls_[index].id, calls_[index].name), index);
        }
        for (const auto& [turn, call] : std::views::zip(following_, call_of_)) {
            if (call || turn.role != Role::tool || !is_eligible(turn)) continue;
            const auto [first, end] = unanswered.equal_range(key(turn.call_id, turn.tool_name));
            if (first == end) continue;
            call = first->second;
            is_answered_[first->second] = true;
            unanswered.erase(first);
        }
    }

    std::span<const tools::ToolCall> calls_;
    std::span<const TemplateMessage> following_;
    std::vector<bool> is_answered_;
    std::vector<std::optional<size_t>> call_of_;
};

class Pairer {
public:
    Pairer(const TemplateCapabilities& capabilities, const tools::Format& format)
        : capabilities_(capabilities), format_(format) {}

    std::vector<TemplateMessage> run(std::vector<TemplateMessage> turns, bool wants_answer) && {
        for (auto turn = turns.begin(); turn != turns.end();) {
            TemplateMessage& first = *turn++;
            if (first.calls.empty()) {
                add_unpaired(std::move(first));
                continue;
            }
            const auto end = std::ranges::find(turn, turns.end(), Role::assistant, &TemplateMessage::role);
            add_round(std::move(first), {turn, end}, wants_answer || turn != turns.end());
            turn = end;
        }
        return std::move(paired_);
    }

private:
    /// Adds a turn with calls, and what follows it up to the assistant's next turn.
    void add_round(TemplateMessage caller, std::span<TemplateMessage> following, bool needs_results) {
        const std::vector<std::optional<size_t>> call_of = ResultMatcher(caller.calls, following).run();
        std::vector<TemplateMessage> results;
        for (tools::ToolCall& call : caller.calls) {
            if (!call.id.empty()) names_[call.id] = call.name;
            call.id = replayed_id(call);
            results.push_back({.role = Role::tool, .call_id = call.id, .tool_name = call.name});
        }
        for (const auto& [turn, call] : std::views::zip(following, call_of)) {
            if (!call) continue;
            join(results[*call].content, kBlankLine, turn.content);
            results[*call].tag = turn.tag;
        }
        for (TemplateMessage& result : results) {
            if (result.tag != 0) continue;
            result.content = jinja::Text(kNoResult, caller.tag);
            result.tag = caller.tag;
        }

        paired_.push_back(std::move(caller));
        if (needs_results) paired_.append_range(results | std::views::as_rvalue);
        follows_plain_answer_ = false;
        for (const auto& [turn, call] : std::views::zip(following, call_of)) {
            if (!call) add_unpaired(std::move(turn));
        }
    }

    /// A client that finds calls in the assistant's text by itself sends results after a turn without any.
    void add_unpaired(TemplateMessage turn) {
        if (turn.role != Role::tool) {
            follows_plain_answer_ = turn.role == Role::assistant;
            paired_.push_back(std::move(turn));
            return;
        }
        const auto earlier = names_.find(turn.call_id);
        const bool is_late = earlier != names_.end();
        if (is_late) turn.tool_name = earlier->second;
        turn.call_id = format_.replayed_id(turn.call_id);
        follows_plain_answer_ &= capabilities_.takes_result_without_call && !is_late;
        paired_.push_back(follows_plain_answer_ ? std::move(turn) : result_written_out(turn));
    }

    /// A template with indexed ids prints the id in place of the tool's name.
    std::string replayed_id(const tools::ToolCall& call) {
        const std::string stem = format_.has_indexed_ids() ? tools::indexed_id(call.name, "") : "call_";
        const bool fits = format_.has_indexed_ids() ? call.id.starts_with(stem) : !call.id.empty();
        std::string id = fits ? call.id : "";
        while (id.empty() || !ids_.insert(format_.replayed_id(id)).second) {
            next_number_ = std::max(next_number_, ids_.size());
            id = fmt::format("{}{}", stem, next_number_++);
        }
        return format_.replayed_id(id);
    }

    const TemplateCapabilities& capabilities_;
    const tools::Format& format_;
    std::vector<TemplateMessage> paired_;
    std::map<std::string, std::string> names_;  ///< The tool of each call so far, by the client's id.
    std::set<std::string> ids_;                 ///< Those that the template gets.
    size_t next_number_ = 0;
    bool follows_plain_answer_ = false;
};

}  // namespace

void pair_results(std::vector<TemplateMessage>& turns, const TemplateCapabilities& capabilities,
                  const tools::Format& format, bool wants_answer) {
    join_divided_turns(turns);
    turns = Pairer(capabilities, format).run(std::move(turns), wants_answer);
}

/// The content keeps its own tags, by which its images are found.
TemplateMessage result_written_out(const TemplateMessage& result) {
    const jinja::Text frame(tools::generic_result_text(result.tool_name, ""), result.tag);
    const size_t last_line = frame.bytes().rfind('\n');
    jinja::Text text = frame.slice(0, last_line);
    text.append(result.content);
    text.append(frame, last_line, frame.size());
    return {.content = std::move(text)};
}

}  // namespace reprise::chat
