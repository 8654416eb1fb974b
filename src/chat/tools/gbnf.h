#pragma once

#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "chat/json_schema/schema.h"

/// Building blocks of the GBNF grammars for tool calls.
namespace reprise::tools {

/// One of several sequences, as an item.
std::string either(std::span<const std::string> sequences);

/// The text or nothing.
std::string maybe(std::string_view text);

/// A pattern's text as it stands, with the given GBNF in its slots.
std::string spelled(std::string_view pattern, const std::map<char, std::string>& slots);

/// The arguments that a call may have, where they are not a JSON object.
struct Members {
    struct Named {
        std::string rule;  ///< For a key and its value.
        bool is_required = false;
    };

    std::vector<Named> named;
    std::string other;      ///< A rule for any other member, if there may be such.
    std::string separator;  ///< Text, as is the next.
    std::string none;       ///< What may stand where there are no members.
};

/// GBNF for the named members in their order.
std::string in_order(json_schema::Builder& builder, const Members& members);

/// GBNF for the required members in their order, with the rest anywhere among them. Models choose their own
/// order, and could not go back to an optional member that a grammar had passed.
std::string in_loose_order(json_schema::Builder& builder, const Members& members);

}  // namespace reprise::tools
