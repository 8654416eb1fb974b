#pragma once

#include <map>
#include <string>

#include "server/http/json.h"
#include "server/http/json_writer.h"
#include "sampling/params.h"
#include "model/vocabulary/vocabulary.h"

/// The fields of a request that say how tokens are chosen.
namespace reprise::api {

/// `sampling`, with what `body` overrides.
engine::Sampling read_sampling(const Field& body, engine::Sampling sampling,
                               const engine::Vocabulary& vocabulary);

/// Reads a number of tokens for reasoning. -1, or an absent field, leaves `budget` as it is.
void read_reasoning_budget(const Field& tokens, engine::ReasoningBudget& budget);

/// The tokens that `preserved_tokens` spells, with their texts. A text that is not one token is ignored.
std::map<Token, std::string> read_preserved_tokens(const Field& body, const engine::Vocabulary& vocabulary);

/// Reads an id that is in the vocabulary.
Token read_token(const Field& field, const engine::Vocabulary& vocabulary);

/// An object of the fields that set `sampling`, but for the triggers. `sampling` must stay until it is
/// written.
Json sampling_json(const engine::Sampling& sampling, const engine::Vocabulary& vocabulary,
                   JsonWriter& writer);

}  // namespace reprise::api
