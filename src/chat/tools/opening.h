#pragma once

#include <cstdint>
#include <string>
#include <string_view>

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

}  // namespace reprise::tools
