#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "chat/tools/call.h"
#include "chat/tools/syntax.h"

namespace reprise::tools {

/// A pattern that moves the parser from one part of a turn to another.
struct Delimiter {
    enum class Leads : uint8_t { between, reasoning, content, call };

    Leads to = Leads::between;
    std::string pattern;
};

/// What to look for in each part of a turn. The first that fits counts.
struct Delimiters {
    Delimiters(const Syntax& syntax, const Expectation& expectation);

    std::vector<Delimiter> between;
    std::vector<Delimiter> in_reasoning;
    std::vector<Delimiter> in_content;
    std::vector<Delimiter> after_arguments;

    std::vector<std::string> names;  ///< Of the tools, the longest first.
};

}  // namespace reprise::tools
