#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace reprise {

using Token = int32_t;
using Tokens = std::vector<Token>;
using TokenSpan = std::span<const Token>;

/// The number of leading tokens that `a` and `b` share.
inline size_t common_prefix(TokenSpan a, TokenSpan b) {
    return static_cast<size_t>(std::ranges::mismatch(a, b).in1 - a.begin());
}

}  // namespace reprise
