#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "model/tokenizer/edited_text.h"

namespace reprise::tokenizer {

/// SentencePiece's precompiled table of replacements: a double-array trie, and the texts that it points to.
class Charsmap {
public:
    /// Nothing if `encoded` is not such a table in base64.
    static std::optional<Charsmap> parse(std::string_view encoded);

    /// Makes the table's replacements as `tokenizers` does, which is not quite as SentencePiece does.
    void apply(EditedText& text) const;

private:
    /// The replacement for the shortest start of `text` that has one.
    [[nodiscard]] std::optional<std::string_view> find(std::string_view text) const;

    std::vector<uint32_t> units_;
    std::string replacements_;  ///< Each ends with a NUL.
};

}  // namespace reprise::tokenizer
