#include "chat/tools/reasoning.h"

#include "chat/tools/opening.h"

namespace reprise::tools {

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
