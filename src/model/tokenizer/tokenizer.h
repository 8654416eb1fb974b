#pragma once

#include <functional>
#include <memory>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "model/tokenizer/added_tokens.h"
#include "model/tokenizer/definition.h"
#include "model/tokenizer/encoding.h"
#include "model/tokenizer/normalizers.h"
#include "model/tokenizer/subword_model.h"

namespace reprise::tokenizer {

/// Runs a Definition: it cuts out added tokens, normalizes the rest, splits that into words, and gives each
/// word to the subword model. Any thread may use it.
class Tokenizer {
public:
    explicit Tokenizer(const Definition& definition);

    /// Whether an added token that a text spells in this range of its bytes is to stay text.
    using StaysText = std::function<bool(const AddedToken&, TextRange)>;

    /// The tokens of `text`, with none added around it. Takes time in proportion to the text, times the
    /// logarithm of its longest word.
    [[nodiscard]] Encoding encode(std::string_view text, const StaysText& stays_text) const;

private:
    class Encoder;

    Normalizers normalizers_;
    AddedTokens raw_tokens_, normalized_tokens_;
    std::unordered_map<Token, AddedToken> added_by_id_;
    std::vector<PreTokenizer> pre_tokenizers_;
    Metaspace metaspace_;
    std::unique_ptr<SubwordModel> model_;
};

}  // namespace reprise::tokenizer
