#pragma once

#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include "model/tokenizer/definition.h"

namespace reprise::tokenizer {

/// A token of a word, and the byte of the word at which it starts.
struct Subword {
    Token token;
    uint32_t begin;
};

/// Turns one word into tokens. Any thread may use it.
class SubwordModel {
public:
    virtual ~SubwordModel() = default;

    [[nodiscard]] virtual std::vector<Subword> tokenize(std::string_view word) const = 0;
};

std::unique_ptr<SubwordModel> make_bpe(const ModelDefinition& definition);
std::unique_ptr<SubwordModel> make_word_piece(const ModelDefinition& definition);
std::unique_ptr<SubwordModel> make_unigram(const ModelDefinition& definition);

}  // namespace reprise::tokenizer
