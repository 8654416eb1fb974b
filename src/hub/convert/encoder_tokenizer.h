#pragma once

#include <cstdint>

#include "hub/convert/plan.h"
#include "hub/json.h"

namespace reprise::hub {

/// The `tokenizer.*` keys of an encoder with `size` tokens, from a tokenizer.json of WordPiece or Unigram.
/// Refuses one that GGUF cannot describe.
Metadata describe_encoder_tokenizer(const JsonField& tokenizer, uint32_t size);

/// Whether the second text of a pair has token type 1. Throws for a pair template that reranking does not
/// support.
bool marks_pairs(const JsonField& tokenizer);

}  // namespace reprise::hub
