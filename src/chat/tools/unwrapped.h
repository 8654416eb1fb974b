#pragma once

#include <string>
#include <vector>

#include "chat/tools/syntax.h"

namespace reprise::tools {

/// How a model writes calls when it leaves out the outermost tag of its format, as in `<function=read>` with
/// no
/// `<tool_call>`. It may write the closing tag all the same. Such a call counts only if it names a known
/// tool.
struct Unwrapped {
    std::string open;
    std::string close;

    /// Whether markup still sets it apart from prose. If not, it counts only where it starts the answer.
    bool has_markup = false;
};

/// Empty if the format has no such tag.
std::vector<Unwrapped> unwrapped_forms(const CallSyntax& syntax);

}  // namespace reprise::tools
