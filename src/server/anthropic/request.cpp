#include <span>
#include <utility>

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

void read_document(const Field& block, Parts& parts, ChatRequest& request) {
    for (const char* note : {"title", "context"}) {
        if (!block[note].is_blank()) parts.push_back({.text = block[note].string()});
    }
    const size_t notes_end = parts.size();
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
    if (block["cache_control"] && !parts.empty()) parts.back().is_breakpoint = true;
}

void read_part(const Field& block, Parts& parts, ChatRequest& request) {
    const std::string_view type = block["type"].string();
    if (type == "text") {
        parts.push_back({.text = block["text"].string()});
    } else if (type == "image") {
        parts.push_back(read_image(block["source"], request));
    } else if (type == "document") {
        read_document(block, parts, request);
    } else if (type == "search_result") {
        read_search_result(block, parts, request);
    } else if (type == "tool_reference") {
        parts.push_back({.text = block["tool_name"].string()});
    } else {
        ChatRequest::refuse_content(block["type"], R"("text", "image" or "document" here)");
    }
    note_breakpoint(block, parts);
}

void read_parts(const Field& content, Parts& parts, ChatRequest& request) {
    if (content.is_string()) {
        parts.push_back({.text = content.string()});
        return;
    }
    for (const Field& block : content.elements_if_any()) read_part(block, parts, request);
}

void read_assistant_block(const Field& block, chat::Message& message, ChatRequest& request) {
    const std::string_view type = block["type"].string();
    if (type == "thinking") {
        message.reasoning += block["thinking"].string();
    } else if (type == "tool_use") {
        message.calls.push_back({.id = block["id"].string(),
                                 .name = block["name"].string(),
                                 .arguments = block["input"] ? block["input"].json() : ""});
    } else if (type != "redacted_thinking") {  // Redacted thinking is encrypted, and is of use only to the
                                               // model that wrote it.
        read_part(block, message.parts, request);
    }
}

/// An answer that was divided for its citations is one text again, so that its cached state is found.
void read_assistant_blocks(const Field& content, chat::Message& message, ChatRequest& request) {
    bool follows_text = false;
    bool follows_citation = false;
    for (const Field& block : content.elements()) {
        const bool is_text = block["type"].string() == "text";
        const bool is_cited = is_text && !block["citations"].is_blank();
        if (is_text && follows_text && (is_cited || follows_citation)) {
            message.parts.back().text += block["text"].string();
            note_breakpoint(block, message.parts);
        } else {
            read_assistant_block(block, message, request);
        }
        follows_text = is_text;
        follows_citation = is_cited;
    }
}

/// Each result of a tool is a message of its own.
void read_user_blocks(const Field& content, chat::Role role, ChatRequest& request) {
    bool is_open = false;
    for (const Field& block : content.elements()) {
        if (block["type"].string() == "tool_result") {
            chat::Message& result = request.add_message(chat::Role::tool);
            result.call_id = block["tool_use_id"].string();
            read_parts(block["content"], result.parts, request);
            note_breakpoint(block, result.parts);
            is_open = false;
        } else {
            chat::Message& message =
                std::exchange(is_open, true) ? request.open_message(role) : request.add_message(role);
            read_part(block, message.parts, request);
        }
    }
}

void read_anthropic_message(const Field& field, ChatRequest& request) {
    const chat::Role role = read_role(field["role"]);
    const Field content = field["content"];
    if (!content.is_string() && !content.is_array())
        content.refuse("must be a string, or an array of blocks");
    if (content.is_string()) {
        read_parts(content, request.add_message(role).parts, request);
    } else if (role == chat::Role::assistant) {
        read_assistant_blocks(content, request.add_message(role), request);
    } else {
        read_user_blocks(content, role, request);
    }
}

void read_anthropic_tools(const Field& body, ChatRequest& request) {
    for (const Field& tool : body["tools"].elements_if_any()) {
        // The provider's own tools have a type and no schema, so a model here could not call them.
        if (tool["type"].string_or("custom") != "custom" && !tool["input_schema"]) continue;
        request.add_tool(tool["name"].string(), tool["name"], tool["description"], tool["input_schema"],
                         tool["strict"]);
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
    if (const Field type = body["thinking"]["type"]) request.set_thinking(type.string() != "disabled");
}

}  // namespace reprise::server
