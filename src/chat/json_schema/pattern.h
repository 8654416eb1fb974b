#pragma once

#include <string_view>

#include "chat/json_schema/automaton.h"

namespace reprise::json_schema {

/// The texts in which a regular expression finds a match.
struct Pattern {
    Automaton texts = Automaton::anything();
    bool is_exact = false;  ///< Otherwise `texts` is only as near as could be had.
    bool is_sound =
        false;  ///< Whether the expression finds a match in each of `texts`, if not only in those.
};

/// Never fails: an expression that is malformed, or too large in any form, gives all texts.
Pattern compile_pattern(std::string_view source, Budget& budget);

}  // namespace reprise::json_schema
