#include "model/vocabulary/model_tokenizer.h"

#include <llama.h>

#include <array>
#include <charconv>
#include <string>
#include <string_view>

#include "base/error.h"
#include "model/tokenizer/definition_file.h"

namespace reprise::model {
namespace {

/// A metadata value that is a flag or a number, as text.
std::optional<std::string> read_scalar(const llama_model* model, const Overrides& overrides,
                                       const std::string& key) {
    if (const auto found = overrides.find(key); found != overrides.end()) return to_text(found->second);
    std::array<char, 32> value{};
    if (llama_model_meta_val_str(model, key.c_str(), value.data(), value.size()) < 0) return std::nullopt;
    return value.data();
}

Token unknown_token(const llama_model* model, const Overrides& overrides) {
    const std::string text = read_scalar(model, overrides, "tokenizer.ggml.unknown_token_id").value_or("");
    Token token = 100;  // As in BERT's own vocabulary.
    std::from_chars(std::to_address(text.begin()), std::to_address(text.end()), token);
    if (token < 0 || token >= llama_vocab_n_tokens(llama_model_get_vocab(model)))
        throw Error(ErrorKind::invalid,
                    "the model's WordPiece vocabulary has no unknown token: convert the model again");
    return token;
}

tokenizer::Definition define_word_piece(const llama_model* model, const Overrides& overrides) {
    const llama_vocab* vocab = llama_model_get_vocab(model);
    const auto flag = [&](const std::string& name, bool absent) {
        const std::optional<std::string> value =
            read_scalar(model, overrides, "tokenizer.ggml.normalizer." + name);
        return value ? *value == "true" : absent;
    };
    const bool lowercase = flag("lowercase", /*absent=*/true);
    const bool strip_accents = flag("strip_accents", /*absent=*/lowercase);
    tokenizer::Definition definition{
        .normalizers = tokenizer::bert_normalizers({.strip_accents = strip_accents, .lowercase = lowercase}),
        .pre_tokenizers = {tokenizer::PreTokenizer::bert},
        .model = {.kind = tokenizer::ModelDefinition::Kind::word_piece,
                  .unknown = unknown_token(model, overrides)},
        .marks_pairs = true};

    // GGUF marks the pieces that start a word, and not those that continue one.
    constexpr std::string_view kWordStart = "▁";
    for (Token token = 0; token < llama_vocab_n_tokens(vocab); ++token) {
        const std::string text = llama_vocab_get_text(vocab, token);
        definition.model.vocabulary.push_back(text.starts_with(kWordStart)
                                                  ? text.substr(kWordStart.size())
                                                  : definition.model.continuing_prefix + text);
        const auto has = [attributes = llama_vocab_get_attr(vocab, token)](llama_token_attr attribute) {
            return (attributes & attribute) != 0;
        };
        const bool is_special = has(LLAMA_TOKEN_ATTR_CONTROL) || has(LLAMA_TOKEN_ATTR_UNKNOWN);
        if (is_special || has(LLAMA_TOKEN_ATTR_USER_DEFINED))
            definition.added_tokens.push_back({.id = token, .content = text, .special = is_special});
    }
    return definition;
}

}  // namespace

std::optional<tokenizer::Definition> find_tokenizer(const llama_model* model, const PinnedFile& file,
                                                    PinnedFiles& pinned, const Overrides& overrides) {
    // Whoever overrides these is asking for llama.cpp's tokenizer, which alone reads them.
    if (overrides.contains("tokenizer.ggml.pre") || overrides.contains("tokenizer.ggml.add_space_prefix"))
        return std::nullopt;
    const llama_vocab* vocab = llama_model_get_vocab(model);
    if (const PinnedFile* imported = pinned.pin_beside(file, tokenizer::kDefinitionSuffix))
        return tokenizer::read_definition(*imported, static_cast<size_t>(llama_vocab_n_tokens(vocab)));
    if (llama_vocab_type(vocab) != LLAMA_VOCAB_TYPE_WPM) return std::nullopt;
    return define_word_piece(model, overrides);
}

}  // namespace reprise::model
