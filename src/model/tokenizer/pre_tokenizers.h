#pragma once

#include <string_view>

#include "model/tokenizer/definition.h"
#include "model/tokenizer/encoding.h"

namespace reprise::tokenizer {

/// The first word of `text`, which is not empty. The word is empty if only dropped white space is left.
TextRange first_word(PreTokenizer pre_tokenizer, std::string_view text);

}  // namespace reprise::tokenizer
