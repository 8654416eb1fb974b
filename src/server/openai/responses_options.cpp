#include "server/openai/responses_options.h"

#include <algorithm>
#include <array>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "server/fields/generation.h"
#include "server/fields/guidance.h"
#include "server/fields/limits.h"
#include "server/fields/truncation.h"
#include "server/openai/chat_tools.h"

namespace reprise::server {
namespace {

constexpr size_t kMaxAllowedTools = 1024;

bool is_file_search(const Field& tool) {
    return tool["type"].string_or("") == "file_search";
}

/// Adds the names under which the model sees what a choice names: one tool, or all those of a namespace.
void add_chosen(const Field& choice, const ResponsesTools& tools, std::vector<std::string>& names) {
    const std::string type = choice["type"].string_or("function");
    if (type != "function" && type != "custom" && type != "namespace" && !tools.contains(type)) return;
    const std::string name = choice["name"].string_or(type);
    const std::string group = choice["namespace"].string_or("");
    if (type == "namespace") {
        for (const auto& [shown, tool] : tools) {
            if (tool.group == name) names.push_back(shown);
        }
        return;
    }
    // A choice may leave the namespace out.
    const auto found = std::ranges::find_if(tools, [&](const auto& entry) {
        return entry.second.name == name &&
               (entry.second.group == group || (group.empty() && !tools.contains(name)));
    });
    names.push_back(found == tools.end() ? name : found->first);
}

/// False if the request has no such tool.
bool add_file_searches(const Field& body, ChatRequest& request) {
    std::vector<Field> searches = body["tools"].elements_if_any();
    std::erase_if(searches, std::not_fn(is_file_search));
    for (const Field& tool : searches) request.sources().add_file_search(tool);
    return !searches.empty();
}

}  // namespace

void read_responses_choice(const Field& body, const ResponsesTools& tools, ChatRequest& request) {
    using enum tools::ToolChoice;
    const Field choice = body["tool_choice"];
    if (!choice || choice.is_string()) {
        const tools::ToolChoice mode = choice ? read_choice(choice) : automatic;
        const bool searches = mode != none && add_file_searches(body, request);
        request.choose_tools(searches ? automatic : mode, choice);  // The search is a call.
        return;
    }
    std::vector<std::string> names;
    if (choice["type"].string_or("") == "allowed_tools") {
        const std::vector<Field> allowed = at_most(kMaxAllowedTools, choice["tools"]);
        for (const Field& tool : allowed) add_chosen(tool, tools, names);
        const tools::ToolChoice mode = read_allowed_mode(choice["mode"]);
        const bool searches =
            std::ranges::any_of(allowed, is_file_search) && add_file_searches(body, request);
        request.allow_tools(names, searches ? automatic : mode, choice["tools"]);
    } else if (is_file_search(choice)) {
        if (!add_file_searches(body, request)) choice.refuse("names `file_search`, which is not in `tools`");
    } else {
        add_file_searches(body, request);
        add_chosen(choice, tools, names);
        if (names.empty())
            choice["type"].refuse("names a tool that this server cannot run: choose a function");
        request.allow_tools(names, required, choice);
    }
}

void read_responses_options(const Field& body, const app::LoadedModel& loaded, ChatRequest& request) {
    constexpr auto kUnsupported = std::to_array<std::pair<const char*, const char*>>({
        {"conversation", "is not supported: use `previous_response_id`"},
        {"prompt", "is not supported, as no prompts are stored: send `instructions`"},
        {"context_management",
         R"(is not supported, as the server writes no summaries: use `"truncation": "auto"`)"},
    });
    for (const auto& [name, problem] : kUnsupported) {
        if (!body[name].is_blank()) body[name].refuse(problem);
    }
    if (body["background"].boolean_or(false))
        body["background"].refuse("is not supported: ask for a `stream`");
    // It counts the server's own tools, of which at most one runs.
    if (const Field most = body["max_tool_calls"]) std::ignore = most.integer(1);

    read_verbosity(body["text"]["verbosity"], request);
    if (const std::string truncation = body["truncation"].string_or("disabled"); truncation == "auto") {
        drop_old_turns(request, loaded, read_settings(body, loaded).max_tokens);
    } else if (truncation != "disabled") {
        body["truncation"].refuse(R"(must be "auto" or "disabled")");
    }
}

void read_responses_logprobs(const Field& body, scheduler::Request& settings) {
    constexpr int64_t kMaxAlternatives = 20;
    const int64_t top = body["top_logprobs"] ? body["top_logprobs"].integer(0, kMaxAlternatives) : 0;
    if (includes(body, "message.output_text.logprobs") || top > 0) settings.top_logprobs = top;
}

bool includes(const Field& body, std::string_view part) {
    return std::ranges::contains(body["include"].strings(), part);
}

}  // namespace reprise::server
