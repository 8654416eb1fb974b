#include <algorithm>
#include <cstdlib>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "cli/commands/commands.h"
#include "cli/commands/inputs.h"
#include "cli/commands/stored_inputs.h"
#include "cli/commands/streamed_answer.h"
#include "cli/terminal/terminal.h"

namespace reprise::cli {
namespace {

struct WarmUp {
    std::string route;
    Json request;
    std::string activity;
};

/// Whether a request with `messages` has something that only Anthropic's API knows.
bool is_anthropic(const Json& request) {
    const auto any_in = [](const Json& object, const char* list, const auto& test) {
        return object.contains(list) && std::ranges::any_of(object[list], test);
    };
    const auto is_own_part = [](const Json& part) {
        return part.contains("source") || part.contains("tool_use_id") || part.contains("thinking");
    };
    return request.contains("system") ||
           any_in(request, "tools", [](const Json& tool) { return tool.contains("input_schema"); }) ||
           any_in(request, "messages",
                  [&](const Json& message) { return any_in(message, "content", is_own_part); });
}

/// Empty if `json` is no request.
std::string route_for(const Json& json) {
    if (json.contains("messages")) return is_anthropic(json) ? "/v1/messages" : kChatRoute;
    if (json.contains("input")) return "/v1/responses";
    if (json.contains("input_prefix")) return "/infill";
    return json.contains("prompt") ? "/completion" : "";
}

/// Null if `text` is not a JSON object.
Json object_in(const std::string& text) try { return server::parse_body(text); } catch (const Error&) {
    return nullptr;
}

WarmUp of_text(const std::string& text, const ClientOptions& options, std::string activity) {
    Json json = object_in(text);
    if (json.is_object()) {
        std::string route = options.route.empty() ? route_for(json) : options.route;
        if (!route.empty()) return {std::move(route), std::move(json), std::move(activity)};
    }
    if (!options.route.empty())
        throw Error(ErrorKind::invalid, "--route is for a saved request, which is a JSON object");
    if (options.use == "chat")
        return {kChatRoute, chat_about(Json::array({{{"text", text}}})), std::move(activity)};
    return {"/completion", {{"prompt", text}}, std::move(activity)};
}

/// Several are read as a request that names them all would have them.
WarmUp of_documents(const std::vector<std::string>& ids, const ClientOptions& options) {
    const std::string activity = activity_for(ids, {});
    if (options.use != "completion") return {kChatRoute, chat_about(ids), activity};
    return {"/completion", {{"document", ids}, {"prompt", ""}}, activity};
}

/// All but that of the stored documents.
std::vector<WarmUp> warm_ups_of(const Options& options) {
    const ClientOptions& asked = options.client;
    std::vector<WarmUp> warm_ups;
    if (!asked.prompt.empty()) warm_ups.push_back(of_text(asked.prompt, asked, "Reading the prompt"));
    const Inputs inputs = read_files_and_pipe(options.arguments, asked,
                                              /*needs_input=*/warm_ups.empty() && asked.documents.empty());
    if (!inputs.pictures.empty())
        throw Error(ErrorKind::invalid,
                    "a picture is no prompt: give a saved request that has it, or use `ask`");
    for (const Input& input : inputs.texts)
        warm_ups.push_back(of_text(input.text, asked, activity_for({}, {&input, 1})));
    if (warm_ups.empty() && asked.documents.empty())
        throw Error(ErrorKind::invalid, "give a FILE, -p TEXT, -d ID or text on a pipe");
    return warm_ups;
}

}  // namespace

int run_warm(const Options& options) {
    // It is appended to --url, where anything else would become part of the host or the port.
    if (!options.client.route.empty() && !options.client.route.starts_with('/'))
        throw Error(ErrorKind::invalid, "--route must start with a slash, as in /v1/messages");
    std::vector<WarmUp> warm_ups = warm_ups_of(options);
    const bool needs_vision = std::ranges::any_of(warm_ups, has_pictures, &WarmUp::request);
    const std::unique_ptr<Client> client =
        connect(options, needs_vision ? ModelUse::vision : ModelUse::always);
    if (const auto ids = current_documents(*client, options, options.client.documents); !ids.empty())
        warm_ups.insert(warm_ups.begin(), of_documents(ids, options.client));
    for (const auto& [route, request, activity] : warm_ups) {
        const Json timings = prefill(*client, route, request, activity);
        print_line(options.client.json ? server::to_text({{"route", route}, {"timings", timings}})
                                       : reuse_report(timings));
    }
    return EXIT_SUCCESS;
}

}  // namespace reprise::cli
