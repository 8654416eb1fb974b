#pragma once

#include <span>
#include <string>
#include <vector>

#include "chat/tools/call.h"
#include "chat/tools/syntax.h"

namespace reprise::tools {

/// The words that show that a call has begun. Each is the start of one.
struct CallTriggers {
    std::vector<std::string> words;

    /// Whether there is one word, which is markup, and not one for each tool.
    [[nodiscard]] bool is_one_mark() const { return words.size() == 1 && !names_tools; }
    bool names_tools = false;
};

CallTriggers triggers_of(const Syntax& syntax, std::span<const Tool> tools);

}  // namespace reprise::tools
