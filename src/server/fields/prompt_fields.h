#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "chat/prompt.h"
#include "model/vocabulary/vocabulary.h"
#include "server/http/json.h"

/// Fields that give a raw text: a string, or an array of strings and token ids.
namespace reprise::server {

/// The prompts in a field that holds either one prompt or a list. An array without any token id is a list.
std::vector<Field> list_prompts(const Field& field, size_t most);

/// The strings in one prompt of any form.
std::vector<std::string_view> texts_of(const Field& prompt);

/// One prompt, after the texts of `documents`.
chat::Prompt read_prompt(const Field& field, std::span<const chat::PromptDocument> documents,
                         const model::Vocabulary& vocabulary);

/// Tokenizes a text. Only its first part gets the tokens that `special` adds.
Tokens read_tokens(const Field& field, const model::Vocabulary& vocabulary,
                   model::Vocabulary::Special special);

}  // namespace reprise::server
