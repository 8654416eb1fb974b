#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "chat/conversation.h"
#include "chat/jinja/text.h"

namespace reprise::chat {

/// Appends `more`, after `separator` unless either text is empty.
void join(jinja::Text& text, std::string_view separator, const jinja::Text& more);

/// A message as it is passed to a template. Its texts are tagged, so that they can be found in the rendered
/// prompt.
struct TemplateMessage {
    Role role = Role::user;
    jinja::Text content;
    jinja::Text reasoning;
    std::vector<tools::ToolCall> calls;
    std::string call_id;
    std::string tool_name;
    uint32_t tag = 0;  ///< The tag for the calls, the id and the name.
    /// For probing: the content is a list of an image block and a text. In a real prompt an image is a
    /// placeholder in the text.
    bool has_image_block = false;
    /// Content that the template would drop or move. It is inserted into the rendered text instead.
    jinja::Text text_before_calls;

    /// Appends the texts and calls of the next message.
    void absorb(TemplateMessage next);
};

/// Everything that is passed to a template.
struct TemplateInput {
    std::span<const TemplateMessage> turns;
    std::span<const tools::Tool> tools;
    uint32_t tools_tag = 0;
    std::map<std::string, std::string> variables;
    bool opens_answer = true;
};

}  // namespace reprise::chat
