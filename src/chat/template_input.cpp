#include "chat/template_input.h"

#include <ranges>

namespace reprise::chat {

void join(jinja::Text& text, std::string_view separator, const jinja::Text& more) {
    if (!text.empty() && !more.empty()) text.append(separator);
    text.append(more);
}

void TemplateMessage::absorb(TemplateMessage next) {
    join(content, kBlankLine, next.content);
    join(reasoning, kBlankLine, next.reasoning);
    if (calls.empty() && !next.calls.empty()) tag = next.tag;
    calls.append_range(next.calls | std::views::as_rvalue);
}

}  // namespace reprise::chat
