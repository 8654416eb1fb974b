#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <ctime>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "chat/jinja/template.h"
#include "chat/variables.h"
#include "cli/flags/flag_groups.h"
#include "cli/flags/flag_values.h"
#include "documents/extract/text.h"
#include "model/llama/builtin_template.h"

namespace reprise::cli {
namespace {

using Value = std::string_view;
using Json = nlohmann::ordered_json;

std::string checked_jinja(std::string source) try {
    const jinja::Template parsed(source);
    return source;
} catch (const Error& mistake) {
    throw Error(ErrorKind::invalid, fmt::format("must be a Jinja template: {}", mistake.what()));
}

/// One word is taken for the name of a built-in format, so that a slip in it is caught.
std::string parse_template(Value value) {
    if (value.find_first_of(" {") == Value::npos)
        return parse_name(value, model::BuiltinTemplate::builtin_names());
    return checked_jinja(std::string(value));
}

std::string read_template(Value path) {
    std::string source;
    try {
        source = documents::read_text(parse_text(path));
    } catch (const Error& failure) {
        throw Error(ErrorKind::invalid, fmt::format("must name a file of text: {}", failure.what()));
    }
    return checked_jinja(std::move(source));
}

void set_variables(Options& to, Value value) {
    const Json variables = Json::parse(value, nullptr, /*allow_exceptions=*/false);
    if (!variables.is_object())
        throw Error(ErrorKind::invalid, R"(must be a JSON object, such as '{"name": "value"}')");
    for (const auto& [name, json] : variables.items()) to.defaults.template_variables[name] = json.dump();
}

void set_thinking(Options& to, std::optional<bool> thinks) {
    if (thinks) to.defaults.template_variables["enable_thinking"] = *thinks ? "true" : "false";
}

void set_reasoning_budget(Options& to, Value value) {
    const int32_t tokens = parse_integer(value, -1);
    if (tokens == 0) set_thinking(to, false);
    to.defaults.sampling.reasoning.tokens = tokens < 0 ? std::nullopt : std::optional<size_t>(tokens);
}

void preserve_reasoning(Options& to, bool preserves) {
    for (const auto& [name, json] : chat::preserving_variables(preserves))
        to.defaults.template_variables[name] = json;
}

/// Noon of that day, in local time.
std::time_t parse_date(Value value) {
    const std::string text(value);
    std::tm day{.tm_hour = 12, .tm_isdst = -1};
    const char* end = strptime(text.c_str(), "%Y-%m-%d", &day);
    const int day_of_month = day.tm_mday;
    const std::time_t noon = std::mktime(&day);
    if (end == nullptr || *end != '\0' || day.tm_mday != day_of_month)
        throw Error(ErrorKind::invalid, fmt::format("must be a date such as 2026-01-31, not {:?}", value));
    return noon;
}

constexpr auto kChatFlags = std::to_array<Flag>({
    {"--chat-template", "TEMPLATE", "Jinja, or a built-in format such as chatml (default: the model's own)",
     [](Options& to, Value value) { to.chat.source = parse_template(value); }},
    {"--chat-template-file", "PATH", "A file of Jinja to use as the chat template",
     [](Options& to, Value value) { to.chat.source = read_template(value); }},
    {"--chat-template-kwargs", "JSON", "Variables for the template, as an object", set_variables},
    {"--jinja", "", "Run the template (the default)",
     [](Options& to, Value value) { to.chat.runs_jinja = parse_switch(value); }},
    {"--no-jinja", "", "Use the built-in format that the template resembles",
     [](Options& to, Value value) { to.chat.runs_jinja = !parse_switch(value); }},
    {"--template-date", "YYYY-MM-DD",
     "The date for a template that prints it (default: today, which changes the prefix)",
     [](Options& to, Value value) { to.chat.now = parse_date(value); }},
    {"-rea, --reasoning", "MODE",
     "Whether the model reasons first: on, off or auto (default: auto, the template's choice)",
     [](Options& to, Value value) { set_thinking(to, parse_switch_or_auto(value)); }},
    {"--reasoning-budget", "N", "The most tokens of reasoning; 0 turns it off (default: -1, no limit)",
     set_reasoning_budget, std::nullopt, "LLAMA_ARG_THINK_BUDGET"},
    {"--reasoning-budget-message", "TEXT", "What ends reasoning that is cut short (default: nothing)",
     [](Options& to, Value value) { to.defaults.sampling.reasoning.message = value; }, std::nullopt,
     "LLAMA_ARG_THINK_BUDGET_MESSAGE"},
    {"--reasoning-effort", "LEVEL",
     "Such as low or high, which turn reasoning on, or none (default: the template's)",
     [](Options& to, Value value) {
         if (value == "default") return;
         to.defaults.template_variables["reasoning_effort"] = Json(parse_text(value)).dump();
         to.defaults.template_variables.try_emplace("enable_thinking", value == "none" ? "false" : "true");
     }},
    {"--reasoning-format", "FORMAT",
     "none leaves reasoning in the content; auto and deepseek take it out (default: auto)",
     [](Options& to, Value value) {
         const std::array<std::string, 4> names{"auto", "none", "deepseek", "deepseek-legacy"};
         to.defaults.extracts_reasoning = parse_name(value, names) != "none";
     },
     std::nullopt, "LLAMA_ARG_THINK"},
    {"--reasoning-preserve", "", "Ask the template to keep the reasoning of earlier turns",
     [](Options& to, Value value) { preserve_reasoning(to, parse_switch(value)); }},
    {"--no-reasoning-preserve", "", "Ask it to drop that",
     [](Options& to, Value value) { preserve_reasoning(to, !parse_switch(value)); }},
    {"--prefill-assistant", "", "Continue a last message that is the assistant's (the default)",
     [](Options& to, Value value) { to.defaults.prefills = parse_switch(value); }, Command::serve},
    {"--no-prefill-assistant", "", "Answer it with a new one",
     [](Options& to, Value value) { to.defaults.prefills = !parse_switch(value); }, Command::serve},
    {"--sort-tools", "", "List a request's tools by name, so that their order does not change the prefix",
     [](Options& to, Value value) { to.defaults.sorts_tools = parse_switch(value); }, Command::serve},
    {"--sse-ping-interval", "SECONDS",
     "The longest silence in a stream; -1 sends no heartbeats (default: 10)",
     [](Options& to, Value value) {
         to.defaults.heartbeat = std::chrono::seconds(std::max(parse_integer(value, -1), 0));
     },
     Command::serve},
    {"--no-idle-reads", "", "Do not prefill uncached documents while the server is idle",
     [](Options& to, Value value) { to.manager.prefills_when_idle = !parse_switch(value); }, Command::serve},
});

}  // namespace

std::span<const Flag> chat_flags() {
    return kChatFlags;
}

}  // namespace reprise::cli
