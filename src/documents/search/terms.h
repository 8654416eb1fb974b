#pragma once

#include <string>
#include <string_view>
#include <vector>

// The words of a text as a search compares them, in any script. Any thread may call.
namespace reprise::documents {

struct Word {
    std::u32string text;   ///< In NFKC, with its case folded.
    std::u32string plain;  ///< Also without accents, vowel points and Arabic's article.

    /// What the word's inflections are likely to share: the first letters of `plain`. No dictionary is
    /// involved, so the language need not be known.
    [[nodiscard]] std::u32string_view stem() const;

    /// Whether they have one stem, and little else differs: "contracts" and "contractor", but not "control".
    [[nodiscard]] bool resembles(const Word& other) const;
};

/// In order. In Chinese, Japanese and Korean, each character and each pair of neighbours is a word. Thai,
/// Lao, Khmer and Burmese are divided by ICU's dictionaries.
std::vector<Word> words_of(std::string_view text);

/// The stem of each word, in UTF-8.
std::vector<std::string> terms_of(std::string_view text);

bool starts_with_capital(std::string_view text);

/// Changes whenever words_of() or stem() may give other results.
int terms_revision();

}  // namespace reprise::documents
