#pragma once

#include <string>

#include "chat/json_schema/schema.h"
#include "chat/tools/syntax.h"

namespace reprise::tools {

/// Which spellings a grammar allows.
enum class Spelling : uint8_t {
    exact,  ///< The template's alone, so that a replayed call is the generated one.
    any,    ///< Also those that models prefer to it.
};

/// Adds the rules for a tool's arguments, and returns GBNF that matches them. Throws an Error, whose message
/// reads on from the schema's name, if there are none that satisfy it.
std::string add_argument_rules(json_schema::Builder& builder, const ArgumentSyntax& syntax,
                               const json_schema::Schema& schema, Spelling spelling);

}  // namespace reprise::tools
