#pragma once

#include <string_view>

#include "hub/json.h"

namespace reprise::hub {

/// One of llama.cpp's tokenizers.
struct TokenizerKind {
    bool is_byte_level = false;      ///< If not, it works as SentencePiece does.
    std::string_view pre_tokenizer;  ///< llama.cpp's name for how text is split before merging.
    bool adds_space = false;         ///< A space goes before the text.
};

/// Identifies the tokenizer by the steps in tokenizer.json, and not by the model's name. Throws for one that
/// a GGUF file cannot describe.
TokenizerKind recognise_tokenizer(const JsonField& tokenizer);

}  // namespace reprise::hub
