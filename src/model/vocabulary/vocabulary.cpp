#include "model/vocabulary/vocabulary.h"

#include <llama.h>

#include <algorithm>
#include <limits>
#include <stdexcept>

#include "base/error.h"
#include "model/tokenizer/tokenizer.h"
#include "model/vision/image.h"
#include "model/vocabulary/token_windows.h"
#include "model/vocabulary/word_cache.h"

namespace reprise::model {
namespace {

std::optional<Token> if_defined(Token token) {
    return token == LLAMA_TOKEN_NULL ? std::nullopt : std::optional(token);
}

Markers markers_of(const llama_vocab* vocab) {
    Markers markers;
    if (llama_vocab_type(vocab) == LLAMA_VOCAB_TYPE_NONE) return markers;
    for (Token token = 0; token < llama_vocab_n_tokens(vocab); ++token) {
        const auto has = [attributes = llama_vocab_get_attr(vocab, token)](llama_token_attr attribute) {
            return (attributes & attribute) != 0;
        };
        const char* spelling = llama_vocab_get_text(vocab, token);
        if (has(LLAMA_TOKEN_ATTR_CONTROL) || has(LLAMA_TOKEN_ATTR_UNKNOWN) ||
            (has(LLAMA_TOKEN_ATTR_USER_DEFINED) && Markers::looks_like_one(spelling))) {
            markers.add(spelling, has(LLAMA_TOKEN_ATTR_LSTRIP));
        }
    }
    return markers;
}

bool keeps_words_apart(const llama_vocab* vocab) {
    if (llama_vocab_type(vocab) != LLAMA_VOCAB_TYPE_BPE) return false;
    for (Token token = 0; token < llama_vocab_n_tokens(vocab); ++token) {
        if (WordCache::joins_words(llama_vocab_get_text(vocab, token))) return false;
    }
    return true;
}

void require_tokenizable(std::string_view text) {
    if (text.size() > std::numeric_limits<int32_t>::max() / 4) {
        throw Error(ErrorKind::invalid, "the text is too long to tokenize: shorten it");
    }
}

/// Whether `range` overlaps one of `literals`, which are in order.
bool touches_literal(std::span<const TextRange> literals, TextRange range) {
    const auto next = std::ranges::upper_bound(literals, range.begin, {}, &TextRange::end);
    return next != literals.end() && next->begin < range.end;
}

}  // namespace

Vocabulary::Vocabulary(const llama_vocab* vocab, const std::optional<tokenizer::Definition>& definition)
    : vocab_(vocab),
      tokenizer_(definition ? std::make_shared<tokenizer::Tokenizer>(*definition) : nullptr),
      is_end_token_(size()),
      marks_pairs_(definition && definition->marks_pairs),
      markers_(definition ? Markers() : markers_of(vocab)),
      keeps_words_apart_(!definition && keeps_words_apart(vocab)) {
    const auto add_end_token = [&](Token token) {
        if (!ends_generation(token)) end_tokens_.push_back(token);
        is_end_token_[static_cast<size_t>(token)] = true;
    };
    for (Token token = 0; token < llama_vocab_n_tokens(vocab); ++token) {
        if (llama_vocab_is_eog(vocab, token)) add_end_token(token);
    }
    if (definition) std::ranges::for_each(definition->end_tokens, add_end_token);
}

size_t Vocabulary::size() const {
    return static_cast<size_t>(llama_vocab_n_tokens(vocab_));
}

int32_t Vocabulary::type() const {
    return llama_vocab_type(vocab_);
}

std::string Vocabulary::piece(Token token, bool special) const {
    if (is_image_row(token) || llama_vocab_type(vocab_) == LLAMA_VOCAB_TYPE_NONE) return {};
    const int32_t length = -llama_token_to_piece(vocab_, token, nullptr, 0, 0, special);
    std::string text(static_cast<size_t>(length), '\0');
    llama_token_to_piece(vocab_, token, text.data(), length, 0, special);
    return text;
}

std::string Vocabulary::detokenize(TokenSpan tokens) const {
    std::string text;
    for (const Token token : tokens) text += piece(token, /*special=*/true);
    return text;
}

bool Vocabulary::is_control(Token token) const {
    return llama_vocab_is_control(vocab_, token);
}

bool Vocabulary::ends_generation(Token token) const {
    return token >= 0 && token < std::ssize(is_end_token_) && is_end_token_[static_cast<size_t>(token)];
}

std::optional<Token> Vocabulary::bos() const {
    return if_defined(llama_vocab_bos(vocab_));
}

std::optional<Token> Vocabulary::eos() const {
    return if_defined(llama_vocab_eos(vocab_));
}

Tokens Vocabulary::tokenize(std::string_view text, Special special) const {
    if (!tokenizer_) return llama_tokens(text, special);
    require_tokenizable(text);
    const auto stays_text = [&](const tokenizer::AddedToken& token, TextRange /*range*/) {
        return token.special && !special.parse;
    };
    Tokens tokens = tokenizer_->encode(text, stays_text).tokens;
    if (!special.add) return tokens;

    // The GGUF file says which tokens go around a text, so that --override-kv can change them.
    const Tokens frame = llama_tokens("", special);
    const bool opens = !frame.empty() && (llama_vocab_get_add_bos(vocab_) || type() == LLAMA_VOCAB_TYPE_WPM);
    if (opens) tokens.insert(tokens.begin(), frame.front());
    tokens.append_range(TokenSpan(frame).subspan(opens ? 1 : 0));
    return tokens;
}

Tokens Vocabulary::tokenize_prompt(std::string_view text, std::span<const TextRange> literals) const {
    return encode_prompt(text, literals).tokens;
}

tokenizer::Encoding Vocabulary::encode_prompt(std::string_view text,
                                              std::span<const TextRange> literals) const {
    tokenizer::Encoding encoding;
    if (tokenizer_) {
        require_tokenizable(text);
        encoding = tokenizer_->encode(text, [&](const tokenizer::AddedToken& token, TextRange range) {
            return touches_literal(literals, range) &&
                   (token.special || Markers::looks_like_one(token.content));
        });
    } else {
        encoding.tokens = llama_prompt_tokens(text, literals);
    }
    const std::optional<Token> opening = llama_vocab_get_add_bos(vocab_) ? bos() : std::nullopt;
    if (opening && (encoding.tokens.empty() || encoding.tokens.front() != *opening)) {
        encoding.tokens.insert(encoding.tokens.begin(), *opening);
        if (tokenizer_) encoding.offsets.insert(encoding.offsets.begin(), 0);
    }
    return encoding;
}

Tokens Vocabulary::llama_tokens(std::string_view text, Special special) const {
    if (llama_vocab_type(vocab_) == LLAMA_VOCAB_TYPE_NONE) {
        throw Error(ErrorKind::invalid,
                    "this model has no tokenizer: give the prompt as an array of token ids");
    }
    require_tokenizable(text);
    if (text.size() > kMaxWindowBytes)
        return tokenize_in_windows(text,
                                   [&](std::string_view window) { return llama_tokens(window, special); });
    const auto tokenize_into = [&](Tokens& tokens) {
        return llama_tokenize(vocab_, text.empty() ? "" : text.data(), static_cast<int32_t>(text.size()),
                              tokens.data(), static_cast<int32_t>(tokens.size()), special.add, special.parse);
    };
    try {
        // llama.cpp does all the work before it reports a lack of room, so offer a token for each byte.
        Tokens tokens(text.size() + 8);
        int32_t count = tokenize_into(tokens);
        if (count < 0) {
            tokens.resize(static_cast<size_t>(-count));
            count = tokenize_into(tokens);
        }
        tokens.resize(static_cast<size_t>(count));
        return tokens;
    } catch (const std::out_of_range&) {
        throw Error(ErrorKind::invalid,
                    "the text holds a character for which this model has no token: remove it");
    }
}

Tokens Vocabulary::llama_prompt_tokens(std::string_view text, std::span<const TextRange> literals) const {
    std::vector<Markers::Cut> cuts = markers_.cuts(text, literals);
    cuts.push_back({.at = text.size()});

    Tokens tokens;
    WordCache word_cache(*this);
    for (Markers::Cut from; const Markers::Cut& to : cuts) {
        const std::string_view part = text.substr(from.at, to.at - from.at);
        if (keeps_words_apart_ && text.size() <= WordCache::kMaxTextBytes) {
            word_cache.tokenize(part, tokens);
        } else {
            tokens.append_range(from.inside_marker ? tokenize_continuation(part) : tokenize(part, {}));
        }
        from = to;
    }
    return tokens;
}

// SentencePiece adds a space before a text. Prepend a character that merges with nothing to take that space,
// and then drop its tokens.
Tokens Vocabulary::tokenize_continuation(std::string_view text) const {
    if (type() != LLAMA_VOCAB_TYPE_SPM && type() != LLAMA_VOCAB_TYPE_UGM) return tokenize(text, {});
    const std::string noncharacter = "\U0010FFFF";
    Tokens tokens = tokenize(noncharacter + std::string(text), {});
    tokens.erase(tokens.begin(), tokens.begin() + std::ssize(tokenize(noncharacter, {})));
    return tokens;
}

}  // namespace reprise::model
