#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "app/answers/source.h"
#include "app/answers/term_index.h"

namespace reprise::app {

struct Citation {
    static constexpr size_t kMaxCharacters = 600;

    Excerpt quote;
    TextRange claim;  ///< The bytes of the answer that it supports.
};

/// Cuts a text into its sentences, list items and rows, which together are all of it.
std::vector<TextRange> cut_sentences(std::string_view text);

/// The sentences of `excerpts`, without the white space between them. One that is too long to cite is cut.
std::vector<Excerpt> quotable_sentences(std::span<const Excerpt> excerpts);

/// Points from an answer into its sources. The model writes no part of a citation, so none can be invented.
///
/// Each sentence of the answer is a claim, or each value if it is JSON. A claim's citations are the runs of
/// sentences that have its words and the question's. A claim gets none if they lack much of what it adds to
/// the question, or any of its names or numbers. Any thread may call.
class Citer {
public:
    /// No citation crosses the edge of an excerpt, or runs on into a heading.
    Citer(std::span<const Excerpt> excerpts, std::string_view question);

    /// In the order of the answer.
    [[nodiscard]] std::vector<Citation> cite(std::string_view answer) const;

private:
    class Claim;

    [[nodiscard]] bool can_quote(size_t first, size_t last) const;
    [[nodiscard]] Excerpt quote(size_t first, size_t last) const;

    std::vector<Excerpt> sentences_;
    std::vector<size_t> ends_;  ///< For each sentence, the position after the last of its excerpt.
    TermIndex index_;
    std::string question_;
    Terms names_;  ///< Of the sources. An answer may name them, though their texts do not.
};

}  // namespace reprise::app
