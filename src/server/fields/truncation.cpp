#include "server/fields/truncation.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>
#include <span>
#include <utility>
#include <vector>

#include "base/error.h"
#include "server/fields/limits.h"

namespace reprise::server {
namespace {

using Messages = std::span<const chat::Message>;

/// The tokens that a prompt has besides the history's own text.
struct Overhead {
    size_t fixed = 0;  ///< The system messages, the tools and any documents.
    size_t per_message = 0;
    size_t per_call = 0;
};

/// Leaves the request with other messages than it had.
Overhead measure_overhead(ChatRequest& request, Messages head) {
    using enum chat::Role;
    chat::Conversation& conversation = request.conversation();
    const auto measure_with = [&](std::vector<chat::Message> history) {
        for (chat::Message& message : history) message.parts = {{.text = "."}};
        conversation.messages.assign_range(head);
        conversation.messages.append_range(history);
        return request.measure();
    };
    const chat::Ending ending = std::exchange(conversation.ending, chat::Ending::new_turn);
    const size_t fixed = measure_with({{.role = user}});
    const size_t turn = std::max(fixed, measure_with({{.role = user}, {.role = assistant}, {.role = user}}));
    const tools::ToolCall call{.id = "call00001", .name = "f", .arguments = "{}"};
    const size_t round = measure_with(
        {{.role = user}, {.role = assistant, .calls = {call}}, {.role = tool, .call_id = call.id}});
    conversation.ending = ending;
    return {.fixed = fixed, .per_message = (turn - fixed) / 2, .per_call = std::max(round, turn) - turn};
}

/// Estimates what each message adds to a prompt.
std::vector<size_t> tokens_of_each(Messages messages, const Overhead& overhead,
                                   const model::Vocabulary& vocabulary) {
    std::vector<size_t> sizes;
    size_t bytes = 0;
    for (const chat::Message& message : messages) {
        std::string text = message.reasoning;
        size_t tokens = overhead.per_message + overhead.per_call * message.calls.size();
        for (const tools::ToolCall& call : message.calls) text += call.name + call.arguments;
        for (const chat::Part& part : message.parts) {
            text += part.text;
            if (part.image) tokens += part.image->tokens.size();
        }
        if (bytes += text.size(); bytes > kMaxPromptBytes) {
            throw Error(ErrorKind::invalid,
                        fmt::format("the conversation has more than {} MiB of text: leave the oldest out",
                                    kMaxPromptBytes / kMiB));
        }
        sizes.push_back(tokens + vocabulary.tokenize(text, {.parse = false}).size());
    }
    return sizes;
}

/// The indexes at which the kept messages may start, in ascending order. They are `step` tokens apart, but
/// for the last ones, which are for a newest turn that takes most of the room. A cut falls before a user's
/// message, or between two rounds of a tool loop that is itself longer than a step.
std::vector<size_t> find_cuts(Messages messages, std::span<const size_t> sizes, size_t step) {
    std::vector<size_t> cuts;
    std::vector<size_t> latest;
    size_t since_cut = 0;
    size_t in_turn = 0;
    for (size_t index = 1; index < messages.size(); ++index) {
        since_cut += sizes[index - 1];
        in_turn += sizes[index - 1];
        const bool starts_turn = messages[index].role == chat::Role::user;
        const bool starts_round = messages[index].role == chat::Role::assistant &&
                                  messages[index - 1].role != chat::Role::assistant &&
                                  messages[index - 1].role != chat::Role::user;
        if (!starts_turn && !starts_round) continue;
        latest.push_back(index);
        if ((starts_turn ? since_cut : in_turn) >= step) {
            cuts.push_back(index);
            latest.clear();
            since_cut = in_turn = 0;
        }
        if (starts_turn) in_turn = 0;
    }
    cuts.append_range(latest);
    return cuts;
}

/// `head`, and `history` from `cut` on. A loop that is cut keeps the user's message that it serves.
std::vector<chat::Message> keep_from(Messages head, Messages history, size_t cut) {
    std::vector<chat::Message> kept(std::from_range, head);
    if (history[cut].role != chat::Role::user) {
        const auto task = std::ranges::find_last(history.first(cut), chat::Role::user, &chat::Message::role);
        if (!task.empty()) kept.push_back(task.front());
    }
    kept.append_range(history.subspan(cut));
    return kept;
}

}  // namespace

size_t drop_old_turns(ChatRequest& request, const app::LoadedModel& loaded,
                      std::optional<size_t> max_tokens) {
    const size_t context = loaded.scheduler.properties().context;
    const size_t budget = context - std::clamp(max_tokens.value_or(context / 8), 1UZ, context / 4 + 1);
    if (request.measure() <= budget) return 0;

    std::vector<chat::Message>& messages = request.conversation().messages;
    const std::vector<chat::Message> all = messages;
    const auto first =
        std::ranges::find_if(all, [](const auto& one) { return one.role != chat::Role::system; });
    const Messages head(all.begin(), first);
    const Messages history(first, all.end());
    if (history.size() < 2) return 0;

    const Overhead overhead = measure_overhead(request, head);
    const size_t room = budget - std::min(budget, overhead.fixed);
    const std::vector<size_t> cuts =
        find_cuts(history, tokens_of_each(history, overhead, loaded.model.vocabulary()), room / 2);
    const auto fitting = std::ranges::partition_point(cuts, [&](size_t cut) {
        messages = keep_from(head, history, cut);
        return request.measure() > budget;
    });
    messages = cuts.empty() ? all : keep_from(head, history, fitting == cuts.end() ? cuts.back() : *fitting);
    return all.size() - messages.size();
}

}  // namespace reprise::server
