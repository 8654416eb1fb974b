#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "server/http/json.h"
#include "chat/prompt.h"
#include "model/vocabulary/vocabulary.h"

/// Fields that give a raw text: a string, or an array of strings and token ids.
namespace reprise::api {

/// The prompts in a field, which is one or a list. An array without a token id in it is a list.
std::vector<Field> list_prompts(const Field& field, size_t most);

/// The strings in one prompt of any form.
std::vector<std::string_view> texts_of(const Field& prompt);

/// One prompt, after the texts of `documents`.
chat::Prompt read_prompt(const Field& field, std::span<const chat::Document> documents,
                         const engine::Vocabulary& vocabulary);

/// The tokens of a text, as the library gives them. Only its first part gets what `special` adds.
Tokens read_tokens(const Field& field, const engine::Vocabulary& vocabulary,
                   engine::Vocabulary::Special special);

}  // namespace reprise::api
