#pragma once

#include <cstdint>

#include "hub/json.h"
#include "model/tokenizer/definition.h"

namespace reprise::hub {

/// The added tokens, normalizers, pre-tokenizers and model of a tokenizer.json, for a model with `size`
/// tokens. Throws for anything that our tokenizer would not reproduce exactly.
tokenizer::Definition define_tokenizer(const JsonField& tokenizer, uint32_t size);

/// Adds the tokens that only tokenizer_config.json lists. transformers does so too, and chat templates use
/// them.
void add_configured_tokens(tokenizer::Definition& definition, const JsonField& settings);

}  // namespace reprise::hub
