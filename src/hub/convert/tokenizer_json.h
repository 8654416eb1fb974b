#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "hub/json.h"
#include "model/tokenizer/definition.h"

// Reads the parts of a tokenizer.json that go both into the GGUF file and into the tokenizer's definition.
namespace reprise::hub {

/// The steps of a normalizer, pre-tokenizer or post-processor. A Sequence lists them under `list_key`.
std::vector<JsonField> steps_of(const JsonField& stage, std::string_view list_key);

/// "BPE", "WordPiece", "Unigram" and so on, also where an early file does not say.
std::string model_type(const JsonField& model);

/// The left and right token of a merge.
std::pair<std::string, std::string> parse_merge(const JsonField& merge);

tokenizer::BertOptions bert_options(const JsonField& normalizer);

/// tiktoken's pre-tokenizer regex, with `digits` as the pattern for numbers.
std::string tiktoken_pattern(std::string_view digits);

inline constexpr std::string_view kLlama3Digits = R"(\p{N}{1,3})";
inline constexpr std::string_view kQwen2Digits = R"(\p{N})";

}  // namespace reprise::hub
