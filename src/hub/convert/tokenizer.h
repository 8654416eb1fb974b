#pragma once

#include <cstdint>
#include <string>

#include "hub/json.h"
#include "hub/convert/plan.h"

namespace reprise::hub {

/// The files that say how a model reads and ends text. Only the first two must exist.
struct TokenizerFiles {
    Json config;                ///< config.json
    Json tokenizer;             ///< tokenizer.json
    Json settings;              ///< tokenizer_config.json
    Json special_tokens;        ///< special_tokens_map.json
    Json generation;            ///< generation_config.json
    std::string chat_template;  ///< chat_template.jinja
};

/// The tokenizer of a language model with `size` tokens. Refuses one that could not be followed exactly.
ImportedTokenizer import_tokenizer(const TokenizerFiles& files, uint32_t size);

}  // namespace reprise::hub
