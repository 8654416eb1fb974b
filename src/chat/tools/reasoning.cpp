#include "chat/tools/reasoning.h"

#include "chat/tools/text.h"

namespace reprise::tools {
namespace {

using Place = Opening::Place;

std::string_view after_header(std::string_view text, std::string_view header) {
    if (text.contains(header)) return after(text, header);
    // Some headers begin with the end of the previous turn, so try their suffixes. A shorter suffix would
    // match by chance.
    for (; header.size() > 2; header.remove_prefix(1)) {
        if (text.starts_with(header)) return text.substr(header.size());
    }
    return text;
}

/// `written` is the text that follows a marker, after which the template writes `indent`.
Opening after_marker(Place place, std::string_view written, std::string_view indent) {
    Opening opening{.place = place, .space = std::string(trailing_space(written))};
    if (indent.starts_with(written)) opening.indent = indent.substr(written.size());
    return opening;
}

}  // namespace

Opening read_opening(const TurnSyntax& syntax, std::string_view text) {
    // After a tool's result, some templates go on without a header.
    if (text.empty()) return {};
    text = after_header(text, syntax.header);

    Place place = Place::start;
    std::string_view indent = syntax.content_indent;
    if (syntax.has_reasoning()) {
        const std::string_view open = trim(syntax.reasoning.open);
        const std::string_view close = trim(syntax.reasoning.close);
        const bool is_opened = trim_front(text).starts_with(open);
        if (is_opened && !text.contains(close))
            return after_marker(Place::reasoning, after(text, open), trailing_space(syntax.reasoning.open));
        if (is_opened || trim_front(text).starts_with(close)) {
            text = after(text, close);
            place = Place::after_reasoning;
            indent = trailing_space(syntax.reasoning.close);
        }
    }
    return after_marker(is_blank(text) ? place : Place::content, text, indent);
}

Reasoning reasoning_after(const Format& format, std::string_view opening) {
    const TurnSyntax& turn = format.syntax().turn;
    const Opening::Place place = read_opening(turn, opening).place;
    if (!turn.has_reasoning() || place == Opening::Place::content) return {};
    Reasoning reasoning{
        .state = Reasoning::State::ahead, .open = turn.reasoning.open, .close = turn.reasoning.close};
    if (place == Opening::Place::reasoning) reasoning.state = Reasoning::State::open;
    if (place == Opening::Place::after_reasoning) reasoning.state = Reasoning::State::closed;
    return reasoning;
}

}  // namespace reprise::tools
