#pragma once

#include <array>
#include <optional>
#include <string_view>

#include "chat/tools/syntax.h"

/// What we know of models that their templates do not show.
namespace reprise::tools {

/// Tokens that end generation after calls, in place of the one that ends an answer.
inline constexpr auto kEndsOfCalls =
    std::to_array<std::string_view>({"<|call|>", "<|calls|>", "<|eom_id|>", "<|tool_response>",
                                     "<start_function_response>", "<|observation|>"});

/// The marks of reasoning that a template's text names, for one that prints none. Empty if there are none.
Enclosure known_reasoning(std::string_view source);

/// The calls of a model whose template lists tools but prints no calls.
std::optional<CallSyntax> known_calls(std::string_view source);

CallSyntax generic_calls();

/// Adds the spellings that models use beside their template's.
void add_known_variants(Syntax& syntax);

}  // namespace reprise::tools
