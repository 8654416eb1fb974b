#include "server/anthropic/options.h"

#include <algorithm>
#include <ranges>
#include <set>
#include <string>
#include <vector>

#include "server/fields/guidance.h"
#include "server/fields/limits.h"

namespace reprise::server {
namespace {

/// Each edit may render the prompt twice.
constexpr size_t kMaxContextEdits = 8;

/// The `value` of an object such as {"type": "tool_uses", "value": 3}.
size_t read_amount(const Field& amount, size_t fallback) {
    return amount ? static_cast<size_t>(amount["value"].integer(0)) : fallback;
}

/// A turn is all that the assistant does between two messages of the user.
void clear_thinking(const Field& keep, chat::Conversation& conversation) {
    if ((keep.is_string() ? keep.string() : keep["type"].string_or("")) == "all") return;
    const size_t kept = read_amount(keep, 1);
    size_t turns = 0;
    bool is_counted = false;
    for (chat::Message& message : conversation.messages | std::views::reverse) {
        if (message.role == chat::Role::user) is_counted = false;
        if (message.reasoning.empty()) continue;
        if (!std::exchange(is_counted, true)) ++turns;
        if (turns > kept) message.reasoning.clear();
    }
}

void clear_tool_uses(const Field& edit, ChatRequest& request) {
    constexpr size_t kDefaultTrigger = 100'000;
    constexpr size_t kDefaultKept = 3;
    const std::vector<std::string> excluded = read_phrases(edit["exclude_tools"]);
    const Field inputs = edit["clear_tool_inputs"];
    const std::vector<std::string> emptied =
        inputs.is_array() ? read_phrases(inputs) : std::vector<std::string>();
    const bool empties_all = !inputs.is_array() && inputs.boolean_or(false);

    std::vector<chat::Message>& messages = request.conversation().messages;
    std::vector<tools::ToolCall*> calls;
    for (chat::Message& message : messages) {
        for (tools::ToolCall& call : message.calls) calls.push_back(&call);
    }
    const size_t tokens = request.measure();
    const bool counts_uses = edit["trigger"]["type"].string_or("") == "tool_uses";
    if ((counts_uses ? calls.size() : tokens) <= read_amount(edit["trigger"], kDefaultTrigger)) return;

    std::vector<chat::Message> unchanged = messages;
    calls.resize(calls.size() - std::min(calls.size(), read_amount(edit["keep"], kDefaultKept)));
    std::set<std::string> cleared;
    for (tools::ToolCall* call : calls) {
        if (std::ranges::contains(excluded, call->name)) continue;
        cleared.insert(call->id);
        if (empties_all || std::ranges::contains(emptied, call->name)) call->arguments = "{}";
    }
    for (chat::Message& message : messages) {
        if (message.role == chat::Role::tool && cleared.contains(message.call_id))
            message.parts = {{.text = "[This result was cleared to save room.]"}};
    }
    if (const Field least = edit["clear_at_least"];
        least && request.measure() + read_amount(least, 0) > tokens)
        messages = std::move(unchanged);
}

void read_context_edits(const Field& edits, ChatRequest& request) {
    if (!edits) return;
    for (const Field& edit : at_most(kMaxContextEdits, edits)) {
        const std::string_view type = edit["type"].string();
        if (type.starts_with("clear_thinking")) {
            clear_thinking(edit["keep"], request.conversation());
        } else if (type.starts_with("clear_tool_uses")) {
            clear_tool_uses(edit, request);
        } else if (type.starts_with("compact")) {
            edit["type"].refuse("is not supported, as the server writes no summaries: compact in the client");
        }
    }
}

}  // namespace

void read_anthropic_options(const Field& body, ChatRequest& request) {
    if (!body["mcp_servers"].is_blank())
        body["mcp_servers"].refuse("is not supported: connect to them in the client, and send their `tools`");
    if (!body["container"].is_blank())
        body["container"].refuse("is not supported, as the server runs no code");
    read_task_budget(body["output_config"]["task_budget"], request);
    read_context_edits(body["context_management"]["edits"], request);
}

}  // namespace reprise::server
