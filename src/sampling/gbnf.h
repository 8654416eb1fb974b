#pragma once

#include <cstddef>
#include <functional>
#include <string_view>

namespace reprise::sampling {

inline constexpr size_t kMaxGrammarBytes = size_t{1} << 20U;

/// Throws an Error that gives the line and column, unless `text` is a GBNF grammar that llama.cpp can
/// load. llama.cpp itself gives no position, and on some grammars it overflows the stack, takes all
/// memory or never returns. The message reads on from the name of a field or flag: "is not valid ...".
///
/// `is_token` says whether a text such as `<think>` is one token.
void check_gbnf(std::string_view text, const std::function<bool(std::string_view)>& is_token);

/// About how many bytes llama.cpp takes to follow a grammar. Zero for one that it would not be given.
size_t loaded_size(std::string_view text);

}  // namespace reprise::sampling
