#pragma once

#include <cstdint>
#include <string>

#include "hub/convert/plan.h"
#include "hub/json.h"

namespace reprise::hub {

/// The files that define a model's tokenizer, end tokens and chat template. Only the first two must exist.
struct TokenizerFiles {
    JsonField config;           ///< config.json
    JsonField tokenizer;        ///< tokenizer.json
    JsonField settings;         ///< tokenizer_config.json
    JsonField special_tokens;   ///< special_tokens_map.json
    JsonField generation;       ///< generation_config.json
    std::string chat_template;  ///< chat_template.jinja, or a vision model's chat_template.json
};

/// The tokenizer of a language model with `size` tokens. Throws for one that cannot be reproduced exactly.
ImportedTokenizer import_tokenizer(const TokenizerFiles& files, uint32_t size);

}  // namespace reprise::hub
