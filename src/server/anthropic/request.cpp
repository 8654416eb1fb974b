#include <algorithm>
#include <span>
#include <utility>

#include "base/error.h"
#include "server/fields/chat_request.h"

namespace reprise::server {
namespace {

using Parts = std::vector<chat::Part>;

void read_parts(const Field& content, Parts& parts, ChatRequest& request);

/// The block's content is the parts from `first` on.
void add_block(CitedBlock cited, const Field& block, const Parts& parts, size_t first, ChatRequest& request) {
    if (block["title"]) cited.title = block["title"].string();
    request.sources().add_block(std::move(cited), std::span(parts).subspan(first),
                                block["citations"]["enabled"].boolean_or(false));
}

void read_search_result(const Field& block, Parts& parts, ChatRequest& request) {
    parts.push_back({.text = block["title"].string() + "\n" + block["source"].string()});
    const size_t first = parts.size();
    read_parts(block["content"], parts, request);
    add_block({.kind = CitedBlock::Kind::search_result, .origin = block["source"].string()}, block, parts,
              first, request);
}

void read_document_source(const Field& block, Parts& parts, ChatRequest& request) {
    const Field source = block["source"];
    const std::string_view type = source["type"].string();
    if (type == "text") {
        parts.push_back({.text = source["data"].string()});
    } else if (type == "base64") {
        parts.push_back(request.inline_file(source["data"], block["title"], source["media_type"]));
    } else if (type == "file") {
        parts.push_back(request.stored_file(source["file_id"]));
    } else if (type == "content") {
        read_parts(source["content"], parts, request);
    } else {
        ChatRequest::refuse_content(source["type"], R"("text", "base64", "file" or "content")");
    }
}

void read_document(const Field& block, Parts& parts, ChatRequest& request) {
    for (const char* note : {"title", "context"}) {
        if (!block[note].is_blank()) parts.push_back({.text = block[note].string()});
    }
    const size_t notes_end = parts.size();
    const std::string_view type = part_type(block["source"]);
    try {
        read_document_source(block, parts, request);
    } catch (const Error&) {
        request.sources().add_block({}, {},
                                    /*is_enabled=*/false);  // Citations number the later ones as sent.
        throw;
    }
    if (parts.size() > notes_end && !(parts.back().document_name && block["title"].is_blank()))
        parts.back().document_name = block["title"].string_or("");
    add_block({.kind = type == "content" ? CitedBlock::Kind::content : CitedBlock::Kind::text}, block, parts,
              notes_end, request);
}

chat::Part read_image(const Field& source, ChatRequest& request) {
    const std::string type = source["type"].string();
    if (type != "base64" && type != "url")
        ChatRequest::refuse_content(source["type"], R"("base64" or "url")");
    return request.image(source[type == "url" ? "url" : "data"]);
}

void note_breakpoint(const Field& block, Parts& parts) {
    if (block.is_object() && block["cache_control"] && !parts.empty()) parts.back().is_breakpoint = true;
}

void read_part(const Field& block, Parts& parts, ChatRequest& request) {
    const std::string_view type = part_type(block);
    if (type == "text") {
        parts.push_back({.text = block["text"].string()});
    } else if (type == "image") {
        parts.push_back(read_image(block["source"], request));
    } else if (type == "document") {
        read_document(block, parts, request);
    } else if (type == "search_result") {
        read_search_result(block, parts, request);
    } else if (type == "tool_reference") {
        parts.push_back({.text = block["tool_name"].string(), .loads_tool = true});
    } else if (type == "tool_addition") {
        parts.push_back({.text = block["tool"]["name"].string(), .loads_tool = true});
    } else if (type == "tool_removal") {
        parts.push_back({.text = "You can no longer call the tool " + block["tool"]["name"].string() + "."});
    } else if (type == "tool_search_tool_search_result") {
        read_parts(block["tool_references"], parts, request);
    } else if (type == "web_search_result") {
        parts.push_back({.text = block["title"].string() + "\n" + block["url"].string()});
    } else if (type == "compaction") {
        parts.push_back({.text = block["content"].string_or("")});
    } else {
        parts.push_back(request.unknown_part(block, R"("text", "image" or "document" here)"));
    }
    note_breakpoint(block, parts);
}

/// `parts` are those of the last message.
void read_parts(const Field& content, Parts& parts, ChatRequest& request) {
    request.read_content(content, [&](const Field& block) { read_part(block, parts, request); });
}

void read_tool_result(const Field& block, ChatRequest& request) {
    chat::Message& result = request.add_message(chat::Role::tool);
    result.call_id = block["tool_use_id"].string_or("");
    if (block["is_error"].boolean_or(false)) result.parts.push_back({.text = "[The call failed.]"});
    if (const Field content = block["content"]; part_type(content).empty()) {
        read_parts(content, result.parts, request);
    } else {
        request.read_or_note(content, [&] { read_part(content, result.parts, request); });
    }
    note_breakpoint(block, result.parts);
}

tools::ToolCall read_tool_use(const Field& block) {
    return {.id = block["id"].string_or(""),
            .name = block["name"].string_or(""),
            .arguments = read_arguments(block["input"])};
}

/// `previous` is the block before it in the message, or null.
void read_assistant_block(const Field& block, const Field* previous, chat::Message& message,
                          ChatRequest& request) {
    const std::string_view type = part_type(block);
    if (type == "thinking") {
        message.reasoning += block["thinking"].string_or("");
    } else if (type.ends_with("tool_use")) {
        message.calls.push_back(read_tool_use(block));
    } else if (type == "text" && previous != nullptr && part_type(*previous) == "text" &&
               !message.parts.empty() &&
               !(block["citations"].is_blank() && (*previous)["citations"].is_blank())) {
        // An answer that was divided for its citations is one text again, so that its cached state is found.
        message.parts.back().text += block["text"].string();
        note_breakpoint(block, message.parts);
    } else if (type != "redacted_thinking") {  // That is encrypted for the model that wrote it.
        read_part(block, message.parts, request);
    }
}

/// Each result of a tool is a message of its own. Those of the provider's tools are in the assistant's.
void read_blocks(std::span<const Field> blocks, chat::Role role, ChatRequest& request) {
    chat::Message* message = nullptr;
    const Field* previous = nullptr;
    for (const Field& block : blocks) {
        if (part_type(block).ends_with("tool_result")) {
            read_tool_result(block, request);
            message = nullptr;
        } else {
            if (message == nullptr) message = &request.add_message(role);
            request.read_or_note(block, [&] {
                if (role == chat::Role::assistant) {
                    read_assistant_block(block, previous, *message, request);
                } else {
                    read_part(block, message->parts, request);
                }
            });
        }
        previous = &block;
    }
}

void read_anthropic_message(const Field& field, ChatRequest& request) {
    const chat::Role role = read_role(field["role"]);
    const Field content = field["content"];
    if (content.is_array() && !content.is_blank()) {
        read_blocks(content.elements(), role, request);
    } else if (role != chat::Role::system || !content.is_blank()) {  // Else it only sets the effort.
        read_parts(content, request.add_message(role).parts, request);
    }
}

void read_anthropic_tools(const Field& body, ChatRequest& request) {
    const std::vector<Field> given = body["tools"].elements_if_any();
    // A search that would run at the provider loads nothing here, so the model must see all tools at once.
    const bool defers = std::ranges::none_of(
        given, [](const Field& tool) { return part_type(tool).starts_with("tool_search_tool"); });
    for (const Field& tool : given) {
        // The provider's own tools have a type and no schema, so a model here could not call them.
        if (tool["type"].string_or("custom") != "custom" && !tool["input_schema"]) continue;
        request.add_tool(tool["name"].string(), tool["name"], tool["description"], tool["input_schema"],
                         tool["strict"]);
        if (defers && tool["defer_loading"].boolean_or(false)) request.defer_tool(tool["name"].string());
    }
    const Field choice = body["tool_choice"];
    const std::string type = choice["type"].string_or("auto");
    if (type == "tool") {
        request.force_tool(choice["name"].string(), choice);
    } else if (type == "any" || type == "none") {
        request.choose_tools(type == "any" ? tools::ToolChoice::required : tools::ToolChoice::none, choice);
    } else if (type != "auto") {
        choice["type"].refuse(R"(must be "auto", "any", "tool" or "none")");
    }
    request.allow_several_calls(!choice["disable_parallel_tool_use"].boolean_or(false));
}

}  // namespace

void read_anthropic_messages(const Field& body, ChatRequest& request) {
    if (body["messages"].elements().empty()) body["messages"].refuse("is empty: give at least one message");
    if (!body["system"].is_blank())
        read_parts(body["system"], request.add_message(chat::Role::system).parts, request);
    for (const Field& message : body["messages"].elements()) read_anthropic_message(message, request);
    request.end(body["messages"]);
    read_anthropic_tools(body, request);

    const Field output = body["output_config"];
    const Field format = output["format"] ? output["format"] : body["output_format"];
    if (format && request.sources().has_enabled_block())
        format.refuse("cannot go with a block's `citations`, which divide the answer: leave one out");
    // This API has no `strict` field for a format, because its formats are always strict.
    request.read_answer_format(format, /*is_strict=*/true);
    request.read_effort(output["effort"]);
    for (const Field& message : body["messages"].elements())
        request.read_effort(message["output_config"]["effort"]);
    for (const Field& edit : body["context_management"]["edits"].elements_if_any()) {
        if (!part_type(edit).starts_with("clear_thinking")) continue;
        const Field keep = edit["keep"];
        if ((keep.is_string() ? keep.string() : part_type(keep)) == "all") request.keep_reasoning();
    }
    if (const Field type = body["thinking"]["type"]) request.set_thinking(type.string() != "disabled");
}

}  // namespace reprise::server
