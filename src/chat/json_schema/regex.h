#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "chat/json_schema/ranges.h"

namespace reprise::json_schema {

constexpr size_t kMaxRegexBytes = 10'000;

/// The syntax tree of a regular expression.
struct Term {
    enum class Kind : uint8_t { sequence, choice, repeat, character, begin, end, ahead, not_ahead };

    Kind kind = Kind::sequence;
    std::vector<Term> children;
    CharSet characters;
    Count count;  ///< Only for a repeat.
};

struct Regex {
    Term root;
    bool is_exact = true;  ///< If false, it had look-behinds or the like, and the tree matches more.
    bool looks_ahead = false;
};

/// Parses ECMAScript syntax, and common additions of other dialects. Returns nothing if it is malformed or
/// too large.
std::optional<Regex> parse_regex(std::string_view source);

}  // namespace reprise::json_schema
