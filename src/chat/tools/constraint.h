#pragma once

#include <string>
#include <vector>

#include "base/relaxed_keyword.h"
#include "chat/tools/call.h"
#include "chat/tools/format.h"

namespace reprise::tools {

struct ToolGrammar {
    std::string grammar;  ///< In GBNF. Empty if the model may write anything.

    /// A lazy grammar holds only from the first of its trigger words on, and matches that too.
    bool lazy = false;
    std::vector<std::string> trigger_words;
    std::vector<RelaxedKeyword> relaxed;
};

/// Holds calls to their tools' schemas, and the content to the answer's. It is lazy unless a call is required
/// or the answer has a schema.
///
/// Throws an `invalid` Error for a schema that nothing satisfies, or a strict one that cannot be enforced. It
/// names the tool or `response_format`.
ToolGrammar constrain(const Format& format, const Expectation& expectation);

}  // namespace reprise::tools
