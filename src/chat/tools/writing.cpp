// Writes tool lists, calls and results as text, for templates that do not render them.

#include <fmt/format.h>

#include <algorithm>

#include "chat/tools/format.h"
#include "chat/tools/pattern.h"
#include "chat/tools/syntax.h"
#include "chat/tools/text.h"

namespace reprise::tools {
namespace {

using Style = ArgumentSyntax::Style;

/// The string, word or single byte that some JSON starts with.
std::string_view first_token(std::string_view json) {
    if (!json.starts_with('"'))
        return json.substr(
            0, std::max<size_t>(std::ranges::find_if_not(json, is_alphanumeric) - json.begin(), 1));
    size_t end = 1;
    while (end < json.size() && json[end] != '"') end += json[end] == '\\' ? 2 : 1;
    return json.substr(0, end + 1);
}

/// Respells a JSON token in `syntax`. `is_outer` says that it belongs to the outermost object of the
/// arguments.
std::string_view respelled(std::string_view token, bool is_outer, const ArgumentSyntax& syntax) {
    if (is_blank(token)) return "";
    if (token == ",") return syntax.comma;
    if (token == ":") return is_outer ? std::string_view(syntax.assignment) : ": ";
    if (token == "{" && is_outer) return syntax.brackets.open;
    if (token == "}" && is_outer) return syntax.brackets.close;
    if (token == "true" && syntax.python_booleans) return "True";
    if (token == "false" && syntax.python_booleans) return "False";
    if (token == "null" && syntax.python_null) return "None";
    return token;
}

/// Converts the JSON text without parsing it, so that numbers keep their spelling.
std::string arguments_text(std::string_view json, const ArgumentSyntax& syntax) {
    if (is_blank(json)) json = "{}";
    if (syntax.style != Style::literal) return std::string(json);
    std::string text;
    int depth = 0;
    while (!json.empty()) {
        const std::string_view token = first_token(json);
        json.remove_prefix(token.size());
        if (token == "{" || token == "[") ++depth;
        const bool is_key = depth == 1 && token.starts_with('"') && trim_front(json).starts_with(':');
        text += is_key ? token.substr(1, token.size() - 2) : respelled(token, depth == 1, syntax);
        if (token == "}" || token == "]") --depth;
    }
    return text;
}

std::string filled(std::string pattern, const ToolCall& call, size_t index) {
    pattern = replaced(pattern, {&kIndex, 1}, std::to_string(index));
    pattern = replaced(pattern, {&kId, 1}, call.id);
    return replaced(pattern, {&kName, 1}, call.name);
}

}  // namespace

std::string Format::calls_text(std::span<const ToolCall> calls, bool follows_content) const {
    if (calls.empty()) return {};
    const CallSyntax& syntax = syntax_->calls;
    std::string text = (follows_content ? syntax.gap : "") + syntax.opens.front();
    for (size_t index = 0; index < calls.size(); ++index) {
        const ToolCall& call = calls[index];
        if (index > 0) text += syntax.separator.value_or(syntax.close + syntax.opens.front());
        text += filled(syntax.heads.front(), call, index) + arguments_text(call.arguments, syntax.arguments) +
                filled(syntax.tails.front(), call, index);
    }
    return text + syntax.close;
}

std::string Format::instructions(std::span<const Tool> tools) const {
    std::string text =
        "You can call these tools. Each line has one, with the JSON schema of its arguments.\n\n";
    for (const Tool& tool : tools) {
        const std::string_view parameters =
            tool.parameters.empty() ? "{}" : std::string_view(tool.parameters);
        text += fmt::format("{{\"name\": {}, \"description\": {}, \"parameters\": {}}}\n",
                            json_string(tool.name), json_string(tool.description), parameters);
    }
    if (syntax_->calls.arguments.style != Style::tagged) {
        const ToolCall example{
            .id = "call00001", .name = "TOOL_NAME", .arguments = R"({"ARGUMENT": "VALUE"})"};
        text += fmt::format(
            "\nTo call a tool, write exactly this form, and end your turn after the last call:\n\n{}\n",
            trim(calls_text({&example, 1}, /*follows_content=*/false)));
    }
    return text + "\nThe results will come in the next message. If you need no tool, answer as usual.";
}

std::string generic_call_text(const ToolCall& call) {
    return Format::generic().calls_text({&call, 1}, /*follows_content=*/false);
}

std::string generic_result_text(std::string_view name, std::string_view content) {
    return fmt::format("<tool_response name={}>\n{}\n</tool_response>", json_string(name), content);
}

}  // namespace reprise::tools
