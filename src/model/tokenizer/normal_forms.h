#pragma once

#include <cstdint>

#include "model/tokenizer/edited_text.h"

namespace reprise::tokenizer {

enum class NormalForm : uint8_t { nfc, nfd };

/// Makes the replacements that put `text` in a normal form of Unicode 9, the version that `tokenizers` has.
void to_normal_form(NormalForm form, EditedText& text);

}  // namespace reprise::tokenizer
