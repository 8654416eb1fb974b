#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "chat/tools/format.h"
#include "chat/tools/syntax.h"

namespace reprise::tools {

/// The point in the assistant's turn at which the prompt ends and generation starts.
struct Opening {
    enum class Place : uint8_t { start, reasoning, after_reasoning, content };

    Place place = Place::start;
    std::string indent;  ///< White space that the template writes before the text that comes next.
    std::string space;   ///< White space that the prompt ends with.
};

Opening read_opening(const TurnSyntax& syntax, std::string_view text);

/// The state of the reasoning block at the end of a prompt, for the reasoning budget.
struct Reasoning {
    enum class State : uint8_t {
        impossible,  ///< The format has no reasoning, or the content has begun.
        ahead,       ///< The model may open it.
        open,
        closed,
    };

    State state = State::impossible;
    std::string open;  ///< The markers around the block, with the white space that the template writes.
    std::string close;
};

/// `opening` is as in TurnOptions.
Reasoning reasoning_after(const Format& format, std::string_view opening);

}  // namespace reprise::tools
