#pragma once

#include <string>
#include <vector>

#include "base/relaxed_keyword.h"
#include "chat/tools/call.h"
#include "chat/tools/format.h"

namespace reprise::tools {

struct ToolGrammar {
    std::string grammar;  ///< In GBNF. Empty if the model may write anything.

    /// A lazy grammar applies only once a trigger word appears outside the reasoning, and must match that
    /// word too.
    bool lazy = false;
    std::vector<std::string> trigger_words;
    std::vector<RelaxedKeyword> relaxed;
};

/// Builds the grammar that constrains calls to their tools' schemas, and the content to the answer schema. It
/// is lazy unless a call is required or the answer has a schema.
///
/// Throws an `invalid` Error for a schema that nothing satisfies, or a strict one that cannot be enforced. It
/// names the tool or `response_format`.
ToolGrammar constrain(const Format& format, const TurnOptions& turn_options);

}  // namespace reprise::tools
