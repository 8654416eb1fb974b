#include "server/fields/prompt_fields.h"

#include <fmt/format.h>

#include <algorithm>

#include "app/context_limit.h"
#include "server/fields/limits.h"
#include "server/fields/sampling_fields.h"

namespace reprise::server {
namespace {

/// The strings and token ids of a prompt, which is a string or an array of them.
std::vector<Field> parts_of(const Field& prompt) {
    if (prompt.is_string()) return {prompt};
    if (!prompt.is_array()) prompt.refuse("must be a string, or an array of token ids and strings");
    return prompt.elements();
}

Tokens tokenize_parts(std::span<const Field> parts, const model::Vocabulary& vocabulary,
                      model::Vocabulary::Special special) {
    Tokens tokens;
    for (const Field& part : parts) {
        if (part.is_string()) {
            tokens.append_range(vocabulary.tokenize(part.string(), special));
        } else {
            tokens.push_back(read_token(part, vocabulary));
        }
        special.add = false;
    }
    return tokens;
}

}  // namespace

std::vector<Field> list_prompts(const Field& field, size_t most) {
    if (field.is_object()) return {field};
    std::vector<Field> parts = parts_of(field);
    if (parts.empty() || std::ranges::any_of(parts, &Field::is_number)) return {field};
    if (parts.size() > most)
        field.refuse(fmt::format("lists more than {} prompts: send fewer at once", most));
    return parts;
}

std::vector<std::string_view> texts_of(const Field& prompt) {
    std::vector<std::string_view> texts;
    for (const Field& part : parts_of(prompt.is_object() ? prompt["prompt_string"] : prompt)) {
        if (part.is_string()) texts.push_back(part.string());
    }
    return texts;
}

chat::Prompt read_prompt(const Field& field, std::span<const chat::PromptDocument> documents,
                         const model::Vocabulary& vocabulary) {
    const std::vector<Field> parts = parts_of(field);
    // A prompt that opens with a token id is taken as it is, with no BOS.
    const bool opens_with_text = !parts.empty() && parts.front().is_string();
    chat::Prompt prompt;
    if (opens_with_text || !documents.empty()) {
        const std::string_view opening = opens_with_text ? parts.front().string() : std::string_view();
        prompt = chat::tokenize(vocabulary, chat::render_completion(opening, documents));
    }
    prompt.tokens.append_range(
        tokenize_parts(std::span(parts).subspan(opens_with_text ? 1 : 0), vocabulary, {}));
    if (prompt.tokens.empty()) field.refuse("is empty: give at least one token");
    return prompt;
}

Tokens read_tokens(const Field& field, const model::Vocabulary& vocabulary,
                   model::Vocabulary::Special special) {
    limit_text(field, app::bytes_of(texts_of(field)));
    if (field.is_string()) return vocabulary.tokenize(field.string(), special);
    return tokenize_parts(parts_of(field), vocabulary, special);
}

}  // namespace reprise::server
