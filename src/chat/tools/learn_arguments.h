#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

#include "chat/tools/syntax.h"

namespace reprise::tools {

namespace sample {
/// Shows what stands around a string, around a number, and after the last value.
inline constexpr std::string_view kPlainArguments =
    R"({"qzkeya": "qzvaluea", "qzkeyb": 73190, "qzkeyc": "qzvaluec"})";

/// Shows how other values are spelled, and whether keys keep their order.
inline constexpr std::string_view kRichArguments =
    R"({"qzkeyd": true, "qzkeya": "qzvaluea<&", "qzkeyb": [{"qzkeye": "qzvaluee"}, 1.5], "qzkeyc": null})";
}  // namespace sample

struct FoundArguments {
    ArgumentSyntax syntax;
    size_t begin = 0;
    size_t end = 0;
};

/// Finds the first plain arguments in what a template printed.
std::optional<FoundArguments> find_arguments(std::string_view text);

/// Adds what a template's print of the rich arguments shows.
void learn_spellings(std::string_view text, ArgumentSyntax& syntax);

}  // namespace reprise::tools
