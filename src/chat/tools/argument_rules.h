#pragma once

#include <string>

#include "chat/json_schema/schema.h"
#include "chat/tools/syntax.h"

namespace reprise::tools {

/// Which spellings a grammar allows. Arguments may come in any order in both.
enum class Spelling : uint8_t {
    exact,  ///< Only the template's own, so that the next prompt repeats the generated call exactly.
    any,    ///< Also the variants that models tend to write.
};

/// Adds the rules for a tool's arguments, and returns GBNF that matches them. Throws an Error if no arguments
/// can satisfy the schema. Its message is worded to follow the schema's name.
std::string add_argument_rules(json_schema::Builder& builder, const ArgumentSyntax& syntax,
                               const json_schema::Schema& schema, Spelling spelling);

}  // namespace reprise::tools
