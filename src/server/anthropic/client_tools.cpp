#include "server/anthropic/client_tools.h"

#include <array>
#include <nlohmann/json.hpp>
#include <string_view>

namespace reprise::server {
namespace {

struct ClientTool {
    std::string_view type;  ///< Without its date.
    const char* description;
    const char* schema;
};

constexpr auto kClientTools = std::to_array<ClientTool>({
    {"bash_", "Runs a command in a shell that stays open between calls, or restarts that shell.",
     R"({"type": "object", "properties": {"command": {"type": "string"}, "restart": {"type": "boolean"}}})"},
    {"text_editor_",
     "Works on the file or folder at `path`. `view` shows it, or the lines in `view_range`. `create` writes "
     "`file_text`. `str_replace` changes the one `old_str` to `new_str`. `insert` adds `insert_text` after "
     "`insert_line`.",
     R"({"type": "object", "required": ["command", "path"], "properties": {
         "command": {"type": "string", "enum": ["view", "create", "str_replace", "insert"]},
         "path": {"type": "string"}, "view_range": {"type": "array", "items": {"type": "integer"}},
         "file_text": {"type": "string"}, "old_str": {"type": "string"}, "new_str": {"type": "string"},
         "insert_line": {"type": "integer"}, "insert_text": {"type": "string"}}})"},
    {"memory_",
     "Keeps notes between conversations, as files under /memories: look there before you start. `view` shows "
     "`path`, `create` writes `file_text`, `str_replace` changes `old_str` to `new_str`, `insert` adds "
     "`insert_text` after `insert_line`, `delete` removes `path`, and `rename` moves `old_path` to "
     "`new_path`.",
     R"({"type": "object", "required": ["command"], "properties": {
         "command": {"type": "string", "enum": ["view", "create", "str_replace", "insert", "delete", "rename"]},
         "path": {"type": "string"}, "view_range": {"type": "array", "items": {"type": "integer"}},
         "file_text": {"type": "string"}, "old_str": {"type": "string"}, "new_str": {"type": "string"},
         "insert_line": {"type": "integer"}, "insert_text": {"type": "string"},
         "old_path": {"type": "string"}, "new_path": {"type": "string"}}})"},
});

void describe_client_tool(Json& json, const Field& tool) {
    const std::string type = tool["type"].string_or("");
    if (!tool["input_schema"] && (type.starts_with("computer_") || type.starts_with("browser_")))
        tool["type"].refuse("is not supported: declare the actions as tools with an `input_schema`");
    for (const ClientTool& known : kClientTools) {
        if (!type.starts_with(known.type) || tool["input_schema"]) continue;
        json.update({{"description", known.description}, {"input_schema", Json::parse(known.schema)}});
    }
    if (tool["input_examples"].is_blank()) return;
    const std::string description =
        tool["description"].string_or("") + "\nExamples of its input: " + tool["input_examples"].json();
    json["description"] = description;
}

}  // namespace

void describe_client_tools(Json& body) {
    size_t index = 0;
    for (const Field& tool : Field(body)["tools"].elements_if_any())
        describe_client_tool(body["tools"][index++], tool);
}

}  // namespace reprise::server
