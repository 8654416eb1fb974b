#include "chat/history/inline_reasoning.h"

#include <utility>

#include "base/utf8.h"
#include "chat/reply.h"
#include "chat/tools/reasoning.h"
#include "chat/tools/text.h"

namespace reprise::chat {

InlineReasoning::InlineReasoning(const tools::Format& format, bool is_expected)
    : format_(format), is_expected_(is_expected) {
    const tools::Reasoning markers = tools::reasoning_after(format, "");
    open_ = markers.open;
    close_ = tools::trim(markers.close);
    const std::string_view first = tools::first_lexeme(open_);
    first_marker_ = tools::is_tag(first) ? first : tools::trim(open_);
}

bool InlineReasoning::opens(std::string_view content) const {
    if (close_.empty()) return false;
    if (tools::trim_front(content).starts_with(first_marker_))
        return is_expected_ || content.contains(close_);
    // If the generation prompt opens the reasoning, the answer has only the marker that closes it.
    return is_expected_ && content.contains(close_) &&
           !tools::before(content, close_).contains(first_marker_);
}

InlineReasoning::Divided InlineReasoning::divide(std::string_view content) const {
    ReplyOptions form{.format = format_};
    if (!tools::trim_front(content).starts_with(first_marker_)) form.turn_options.opening = open_;
    const ParsedReply reply = ParsedReply::of(form, content);
    return {.reasoning = reply.text_of(ParsedReply::Kind::reasoning),
            .content = reply.text_of(ParsedReply::Kind::text)};
}

jinja::Text InlineReasoning::hide_markers(jinja::Text text, uint32_t tag) const {
    if (close_.empty()) return text;
    for (const std::string& marker : {first_marker_, close_}) {
        const std::string_view front = std::string_view(marker).substr(0, marker.size() - 1);
        const size_t inside = front.size() - utf8::unfinished_tail(front);  // Before its last character.
        if (inside == 0) continue;
        jinja::Text hidden;
        size_t done = 0;
        for (size_t at = 0; (at = text.bytes().find(marker, done)) != std::string::npos; done = at + inside) {
            hidden.append(text, done, at + inside);
            hidden.append("\u2060", tag);
        }
        hidden.append(text, done, text.size());
        text = std::move(hidden);
    }
    return text;
}

}  // namespace reprise::chat
