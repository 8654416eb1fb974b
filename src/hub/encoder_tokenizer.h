#pragma once

#include <cstdint>

#include "hub/json.h"
#include "hub/plan.h"

namespace reprise::hub {

/// The `tokenizer.*` keys of an encoder with `size` tokens, from a tokenizer.json of WordPiece or Unigram.
/// Refuses one that the library cannot follow.
Metadata describe_encoder_tokenizer(const Json& tokenizer, uint32_t size);

}  // namespace reprise::hub
