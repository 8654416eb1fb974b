#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "chat/tools/format.h"
#include "chat/tools/syntax.h"

namespace reprise::tools {

/// Where in its turn the prompt leaves the model.
struct Opening {
    enum class Place : uint8_t { start, reasoning, after_reasoning, content };

    Place place = Place::start;
    std::string indent;  ///< White space that the template writes before the text that comes next.
    std::string space;   ///< White space that the prompt ends with.
};

Opening read_opening(const TurnSyntax& syntax, std::string_view text);

/// Where a prompt leaves the model's reasoning.
struct Reasoning {
    enum class State : uint8_t {
        impossible,  ///< The format has none, or the content has begun.
        ahead,       ///< The model may open it.
        open,
        closed,
    };

    State state = State::impossible;
    std::string open;  ///< The marks around it, with the white space that the template writes.
    std::string close;
};

/// `opening` is as in Expectation.
Reasoning reasoning_after(const Format& format, std::string_view opening);

}  // namespace reprise::tools
