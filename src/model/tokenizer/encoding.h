#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "base/token.h"

namespace reprise::tokenizer {

/// Bytes of a text, from `begin` up to `end`.
struct TextRange {
    size_t begin = 0;
    size_t end = 0;

    [[nodiscard]] std::string_view of(std::string_view text) const { return text.substr(begin, end - begin); }
};

/// A text's tokens, and where each of them came from.
struct Encoding {
    Tokens tokens;

    /// For each token, the byte offset at which it starts. Offsets never decrease, but the tokens of one
    /// character may share one.
    std::vector<uint32_t> offsets;
};

}  // namespace reprise::tokenizer
