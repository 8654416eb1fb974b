#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "chat/tools/call.h"
#include "chat/tools/syntax.h"

namespace reprise::tools {

/// A pattern that moves the parser from one part of a turn to another.
struct Delimiter {
    enum class Target : uint8_t { between, reasoning, content, call };

    Target to = Target::between;
    std::string pattern;
};

/// The delimiters to look for in each part of a turn. The first that matches is used.
struct Delimiters {
    Delimiters(const Syntax& syntax, const TurnOptions& turn_options);

    std::vector<Delimiter> between;
    std::vector<Delimiter> in_reasoning;
    std::vector<Delimiter> in_content;
    std::vector<Delimiter> after_arguments;

    std::vector<std::string> names;  ///< The tools' names, longest first.

private:
    void expect_calls(const Syntax& syntax, const TurnOptions& turn_options);
};

}  // namespace reprise::tools
