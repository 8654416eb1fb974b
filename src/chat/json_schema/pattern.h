#pragma once

#include <string_view>

#include "chat/json_schema/automaton.h"

namespace reprise::json_schema {

/// The texts in which a regular expression finds a match.
struct Pattern {
    Automaton texts = Automaton::anything();
    bool is_exact = false;  ///< If false, `texts` is only an approximation.
    /// Whether the expression matches every text in `texts`, even if it also matches others.
    bool is_sound = false;
};

/// Never fails. An expression that is malformed, or too large even when simplified, matches all texts.
Pattern compile_pattern(std::string_view source, Budget& budget);

}  // namespace reprise::json_schema
