#pragma once

#include <cstddef>
#include <functional>
#include <string_view>

#include "base/token.h"

namespace reprise::model {

/// The most text that llama.cpp tokenizes in one call, as it needs up to 200 bytes of memory for each byte.
inline constexpr size_t kMaxWindowBytes = 512 * 1024UZ;

/// Tokenizes a long text in overlapping windows, with the result of a single call to `tokenize`. Two windows
/// are joined in the middle of their overlap, and only if both agree on the tokens around that point.
///
/// Throws an `invalid` Error if no such point is found.
Tokens tokenize_in_windows(std::string_view text, const std::function<Tokens(std::string_view)>& tokenize);

}  // namespace reprise::model
