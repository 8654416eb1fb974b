#pragma once

#include <span>

#include "model/vocabulary/vocabulary.h"
#include "server/http/json.h"

namespace reprise::server {

/// Refuses `input` if the token ids in its `texts` are plainly another tokenizer's. By default, LangChain
/// sends those of OpenAI's cl100k_base, which would give wrong vectors with no sign of it.
void refuse_foreign_tokens(const Field& input, std::span<const Field> texts,
                           const model::Vocabulary& vocabulary);

}  // namespace reprise::server
