#pragma once

#include <cstddef>
#include <map>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "app/answers/source.h"

namespace reprise::app {

using Terms = std::set<std::string>;

/// The different terms of a text, as the search index spells them.
Terms distinct_terms(std::string_view text);

/// The terms of the words that start with a capital, but for the first word.
Terms names_in(std::string_view sentence);

/// Which terms each of one request's excerpts holds. Excerpts are known by their positions in the list.
class TermIndex {
public:
    TermIndex() = default;
    explicit TermIndex(std::span<const Excerpt> excerpts);

    void add(const Excerpt& excerpt);

    /// How often each excerpt that holds `term` holds it.
    [[nodiscard]] const std::map<size_t, size_t>& postings(const std::string& term) const;

    /// The inverse document frequency of a term that `count` excerpts hold. It is above zero.
    [[nodiscard]] double rarity(size_t count) const;

    /// Each excerpt's BM25 score. It is zero for one that has none of the terms.
    [[nodiscard]] std::vector<double> scores(const Terms& query) const;

private:
    std::unordered_map<std::string, std::map<size_t, size_t>> postings_;
    std::vector<size_t> lengths_;  ///< In terms.
};

/// The one of `excerpts` that matches `query` best, or else the first. There must be one.
Excerpt best_match(std::span<const Excerpt> excerpts, std::string_view query);

}  // namespace reprise::app
