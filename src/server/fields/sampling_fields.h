#pragma once

#include <map>
#include <string>

#include "model/vocabulary/vocabulary.h"
#include "sampling/params.h"
#include "server/http/json.h"
#include "server/http/json_writer.h"

/// The fields of a request that say how tokens are chosen.
namespace reprise::server {

/// The seed that stands for a random one, as in `llama-server`.
inline constexpr uint32_t kRandomSeed = 0xFFFFFFFF;

/// `sampling`, with what `body` overrides.
sampling::SamplingParams read_sampling(const Field& body, sampling::SamplingParams sampling,
                                       const model::Vocabulary& vocabulary);

/// The grammar for a JSON schema.
sampling::Grammar read_schema(const Field& schema);

/// Reads a number of tokens for reasoning. -1, or an absent field, leaves `budget` as it is.
void read_reasoning_budget(const Field& tokens, sampling::ReasoningBudget& budget);

/// The tokens that `preserved_tokens` spells, with their texts. A text that is not one token is ignored.
std::map<Token, std::string> read_preserved_tokens(const Field& body, const model::Vocabulary& vocabulary);

/// Reads an id that is in the vocabulary.
Token read_token(const Field& field, const model::Vocabulary& vocabulary);

/// The request fields that would set `sampling`, except for the grammar's triggers. The arguments must stay
/// valid until `writer` has written the result.
Json sampling_json(const sampling::SamplingParams& sampling, TokenSpan end_tokens, JsonWriter& writer);

}  // namespace reprise::server
