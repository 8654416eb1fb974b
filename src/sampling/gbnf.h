#pragma once

#include <cstddef>
#include <functional>
#include <string_view>

namespace reprise::sampling {

inline constexpr size_t kMaxGrammarBytes = size_t{1} << 20U;

/// Throws an Error with the line and column, unless `text` is a GBNF grammar that llama.cpp can load.
/// llama.cpp itself reports no position, and on some grammars it overflows the stack, exhausts memory or
/// never returns. The message is meant to follow the name of a field or flag: "is not valid ...".
///
/// `is_token` says whether a text such as `<think>` is one token.
void check_gbnf(std::string_view text, const std::function<bool(std::string_view)>& is_token);

/// Estimates the memory that llama.cpp needs for a grammar. Zero if the grammar does not parse.
size_t grammar_memory_bytes(std::string_view text);

}  // namespace reprise::sampling
