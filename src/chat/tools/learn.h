#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

#include "chat/tools/probe.h"
#include "chat/tools/syntax.h"

/// Infers a template's tool-call syntax, by rendering sample turns and examining the text between their
/// words.
namespace reprise::tools {

/// Infers all of the syntax except that of calls. `source` is the template's text.
Syntax learn_turn(const Probe& probe, std::string_view source);

/// Returns `syntax` with the call syntax added, if the template renders calls that it can describe and the
/// parser can parse back.
std::optional<Syntax> learn_calls(const Probe& probe, const Syntax& syntax);

namespace sample {
/// Sample arguments that reveal the text around a string, around a number, and after the last value.
inline constexpr std::string_view kPlainArguments =
    R"({"qzkeya": "qzvaluea", "qzkeyb": 73190, "qzkeyc": "qzvaluec"})";

/// Sample arguments that reveal how other values are spelled, and whether keys keep their order.
inline constexpr std::string_view kRichArguments =
    R"({"qzkeyd": true, "qzkeya": "qzvaluea<&", "qzkeyb": [{"qzkeye": "qzvaluee"}, 1.5], "qzkeyc": null})";
}  // namespace sample

struct FoundArguments {
    ArgumentSyntax syntax;
    size_t begin = 0;
    size_t end = 0;
};

/// Finds the first occurrence of kPlainArguments in a template's output.
std::optional<FoundArguments> find_arguments(std::string_view text);

/// Completes `syntax` from a template's output for kRichArguments.
void learn_spellings(std::string_view text, ArgumentSyntax& syntax);

}  // namespace reprise::tools
