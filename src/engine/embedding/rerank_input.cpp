#include "engine/embedding/rerank_input.h"

#include <llama.h>

#include <string>
#include <utility>

#include "kernels/rows.h"
#include "model/llama/architectures.h"
#include "model/model.h"

namespace reprise::engine {
namespace {

Tokens fill_template(const model::Vocabulary& vocabulary, std::string_view form, std::string_view query,
                     std::string_view document) {
    std::string text;
    std::vector<model::TextRange> literals;
    const auto substitute = [&](std::string_view name, std::string_view value) {
        if (!form.starts_with(name)) return false;
        form.remove_prefix(name.size());
        literals.push_back({.begin = text.size(), .end = text.size() + value.size()});
        text += value;
        return true;
    };
    while (!form.empty()) {
        if (substitute("{query}", query) || substitute("{document}", document)) continue;
        text += form.front();
        form.remove_prefix(1);
    }
    Tokens tokens = vocabulary.tokenize_prompt(text, literals);
    // A template is the whole input, and has a BOS only if it spells one.
    if (!tokens.empty() && tokens.front() == vocabulary.bos() &&
        !text.starts_with(vocabulary.piece(tokens.front(), true)))
        tokens.erase(tokens.begin());
    return tokens;
}

EmbeddingInput join(const model::Vocabulary& vocabulary, std::string_view query, std::string_view document) {
    const llama_vocab* vocab = vocabulary.handle();
    // WordPiece always means "[CLS] query [SEP] document [SEP]", and converters disagree on how to say so.
    const bool is_word_piece = vocabulary.type() == LLAMA_VOCAB_TYPE_WPM;
    const Token separator = llama_vocab_sep(vocab);
    const Token end = is_word_piece ? separator : vocabulary.eos().value_or(separator);
    const bool adds_end = is_word_piece || llama_vocab_get_add_eos(vocab);

    Tokens tokens;
    const auto add_if = [&](bool is_wanted, Token token) {
        if (is_wanted && token != LLAMA_TOKEN_NULL) tokens.push_back(token);
    };
    add_if(is_word_piece || llama_vocab_get_add_bos(vocab), llama_vocab_bos(vocab));
    tokens.append_range(vocabulary.tokenize(query, {.parse = false}));
    add_if(adds_end, end);
    add_if(!is_word_piece && llama_vocab_get_add_sep(vocab), separator);
    const size_t first_part = tokens.size();
    tokens.append_range(vocabulary.tokenize(document, {.parse = false}));
    add_if(adds_end, end);
    const size_t second_part = tokens.size() - first_part;
    return {.tokens = std::move(tokens), .second_part = second_part};
}

}  // namespace

EmbeddingInput format_pair(const model::Model& model, std::string_view query, std::string_view document) {
    if (const std::optional<std::string> form = model.metadata("tokenizer.chat_template.rerank"))
        return {.tokens = fill_template(model.vocabulary(), *form, query, document)};
    return join(model.vocabulary(), query, document);
}

std::optional<PairInputs> PairInputs::of(const model::Model& model) {
    // RoBERTa's tokenizers assign no token types, even if the model has an embedding for type 1.
    if (!model::ignores_token_types(model) || !model.vocabulary().marks_pairs()) return std::nullopt;
    const std::optional<model::StoredMatrix> token_types =
        model::StoredMatrix::find(model, "token_types.weight");
    const std::optional<model::StoredMatrix> tokens = model::StoredMatrix::find(model, "token_embd.weight");
    if (!tokens || !token_types || token_types->rows() < 2) return std::nullopt;
    return PairInputs(*tokens, *token_types);
}

PairInputs::PairInputs(model::StoredMatrix tokens, const model::StoredMatrix& token_types)
    : tokens_(tokens), table_(tokens_.read()), difference_(token_types.columns()) {
    const std::vector<std::byte> data = token_types.read();
    std::vector<float> first(token_types.columns());
    token_types.decode(data, 0, first);
    token_types.decode(data, 1, difference_);
    kernels::combine(kernels::Arithmetic::subtract, difference_, first, difference_);
}

void PairInputs::append(Token token, bool is_in_second_part, std::vector<float>& rows) const {
    rows.resize(rows.size() + tokens_.columns());
    const std::span<float> row = std::span(rows).last(tokens_.columns());
    tokens_.decode(table_, static_cast<size_t>(token), row);
    if (is_in_second_part) kernels::combine(kernels::Arithmetic::add, row, difference_, row);
}

}  // namespace reprise::engine
