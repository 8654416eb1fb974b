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

/// Learns all but the calls. `source` is the template's text.
Syntax learn_turn(const Probe& probe, std::string_view source);

/// `syntax` with the calls that the template prints, if they are of a kind that we can describe and read
/// back.
std::optional<Syntax> learn_calls(const Probe& probe, const Syntax& syntax);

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
