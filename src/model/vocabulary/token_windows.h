#pragma once

#include <cstddef>
#include <functional>
#include <string_view>

#include "base/token.h"

namespace reprise::model {

/// llama.cpp takes up to 200 bytes of memory for each byte that it tokenizes, so it gets no more at once.
inline constexpr size_t kMaxWindowBytes = 512 * 1024UZ;

/// The tokens that `tokenize` would give all of `text`, from calls for windows of it that overlap. Two
/// windows are joined in the middle of their overlap, and only where both agree on the tokens around that
/// place.
///
/// Throws an `invalid` Error if they never do.
Tokens tokenize_in_windows(std::string_view text, const std::function<Tokens(std::string_view)>& tokenize);

}  // namespace reprise::model
