#pragma once

#include <cstdint>
#include <string>

#include "hub/convert/plan.h"
#include "hub/json.h"

namespace reprise::hub {

/// The files that say how a model reads and ends text. Only the first two must exist.
struct TokenizerFiles {
    JsonField config;           ///< config.json
    JsonField tokenizer;        ///< tokenizer.json
    JsonField settings;         ///< tokenizer_config.json
    JsonField special_tokens;   ///< special_tokens_map.json
    JsonField generation;       ///< generation_config.json
    std::string chat_template;  ///< chat_template.jinja
};

/// The tokenizer of a language model with `size` tokens. Refuses one that could not be followed exactly.
ImportedTokenizer import_tokenizer(const TokenizerFiles& files, uint32_t size);

}  // namespace reprise::hub
