#pragma once

#include <cstddef>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "base/token.h"

namespace reprise::model {

class Vocabulary;

/// Tokenizes the parts of one prompt, and passes each distinct word to llama.cpp only once: llama.cpp takes
/// microseconds for every word, and most words of a long text are repeats.
///
/// A word starts at a space that follows a visible ASCII character and precedes an ASCII letter or a quote.
/// Leaving out known words keeps the same kind of boundary between the others, so their tokens do not change.
class WordCache {
public:
    /// The words of a longer text would take too much memory.
    static constexpr size_t kMaxTextBytes = 4UZ << 20U;

    /// Whether a token with this spelling could span two words. A vocabulary that has one cannot use this
    /// cache.
    static bool joins_words(std::string_view spelling);

    explicit WordCache(const Vocabulary& vocabulary) : vocabulary_(vocabulary) {}

    /// Appends the tokens of `text`, which must outlive this.
    void tokenize(std::string_view text, Tokens& tokens);

private:
    const Vocabulary& vocabulary_;
    std::unordered_map<std::string_view, Tokens> known_;
    std::unordered_map<std::string_view, Tokens> known_whole_;  ///< Short parts, such as a turn's ending.
    /// Set if the tokenizer adds or drops bytes, so that tokens cannot be assigned to words.
    bool is_disabled_ = false;
};

}  // namespace reprise::model
