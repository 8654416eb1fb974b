#pragma once

#include <string_view>

#include "hub/json.h"

namespace reprise::hub {

/// One of llama.cpp's tokenizers.
struct TokenizerKind {
    bool is_byte_level = false;      ///< If not, it works as SentencePiece does.
    std::string_view pre_tokenizer;  ///< The library's name for the way that text is split before merging.
    bool adds_space = false;         ///< A space goes before the text.
};

/// The kind that splits text as tokenizer.json does, whatever the model is called. Refuses any other, which
/// the GGUF file could not describe.
TokenizerKind recognise_tokenizer(const JsonField& tokenizer);

}  // namespace reprise::hub
