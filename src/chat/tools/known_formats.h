#pragma once

#include <array>
#include <optional>
#include <string_view>

#include "chat/tools/syntax.h"

/// Facts about model families that cannot be inferred from their templates.
namespace reprise::tools {

/// Tokens that end generation after calls, in place of the one that ends an answer.
inline constexpr auto kEndsOfCalls =
    std::to_array<std::string_view>({"<|call|>", "<|calls|>", "<|eom_id|>", "<|tool_response>",
                                     "<start_function_response>", "<|observation|>"});

/// The reasoning markers that a template's source mentions, for a template that renders no reasoning. Empty
/// if there are none.
Enclosure known_reasoning(std::string_view source);

/// The call syntax of a model whose template lists tools but renders no calls.
std::optional<CallSyntax> known_calls(std::string_view source);

CallSyntax generic_calls();

/// Adds the variant spellings that models use besides their template's.
void add_known_variants(Syntax& syntax);

}  // namespace reprise::tools
