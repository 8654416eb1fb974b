#pragma once

#include <cstddef>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "base/token.h"

namespace reprise::model {

class Vocabulary;

/// Tokenizes the parts of one prompt, and shows llama.cpp each word only once: it takes microseconds for
/// every word, and most words of a long text are repeats.
///
/// A word starts at a space that follows a visible ASCII character and comes before an ASCII letter or a
/// quote. llama.cpp sees the same kind of joint between the words that are left, so they get the same
/// tokens.
class WordCache {
public:
    /// The words of a longer text would take too much memory.
    static constexpr size_t kMaxTextBytes = 4UZ << 20U;

    /// Whether a token with this spelling could reach from one word into the next. No memo suits a vocabulary
    /// that has one.
    static bool joins_words(std::string_view spelling);

    explicit WordCache(const Vocabulary& vocabulary) : vocabulary_(vocabulary) {}

    /// Appends the tokens of `text`, which must outlive this.
    void tokenize(std::string_view text, Tokens& tokens);

private:
    const Vocabulary& vocabulary_;
    std::unordered_map<std::string_view, Tokens> known_;
    std::unordered_map<std::string_view, Tokens> known_whole_;  ///< Short parts, such as a turn's ending.
    bool is_useless_ =
        false;  ///< The tokenizer adds or drops bytes, so its tokens cannot be told apart by word.
};

}  // namespace reprise::model
