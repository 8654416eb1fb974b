#pragma once

#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "chat/json_schema/schema.h"

/// Building blocks of the GBNF grammars for tool calls.
namespace reprise::tools {

/// A group that matches any one of the sequences.
std::string either(std::span<const std::string> sequences);

/// Matches the text, or nothing.
std::string maybe(std::string_view text);

/// Matches a pattern's text exactly, with the given GBNF in its slots.
std::string spelled(std::string_view pattern, const std::map<char, std::string>& slots);

/// The arguments that a call may have, in a format that does not use a JSON object.
struct Members {
    struct Named {
        std::string rule;  ///< Matches the key and its value.
        bool is_required = false;
    };

    std::vector<Named> named;
    std::string other;      ///< The rule for any other member, or empty if there may be none.
    std::string separator;  ///< The text between two members.
    std::string none;       ///< The text that may appear if there are no members.
};

/// GBNF for the named members in their order.
std::string in_order(json_schema::Builder& builder, const Members& members);

/// GBNF for the required members in their order, with the optional ones anywhere among them. Models choose
/// their own order, and a fixed order would stop them from going back to an optional member that they had
/// skipped.
std::string in_loose_order(json_schema::Builder& builder, const Members& members);

}  // namespace reprise::tools
