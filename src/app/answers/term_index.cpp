#include "app/answers/term_index.h"

#include <algorithm>
#include <functional>
#include <ranges>

#include "documents/search/ranking.h"
#include "documents/search/terms.h"

namespace reprise::app {

Terms distinct_terms(std::string_view text) {
    return {std::from_range, documents::terms_of(text)};
}

Terms names_in(std::string_view sentence) {
    Terms names;
    for (const auto part : std::views::split(sentence, ' ') | std::views::drop(1)) {
        const std::string_view word(part);
        if (word.size() > 1 && documents::starts_with_capital(word)) names.merge(distinct_terms(word));
    }
    return names;
}

TermIndex::TermIndex(std::span<const Excerpt> excerpts) {
    for (const Excerpt& excerpt : excerpts) add(excerpt);
}

void TermIndex::add(const Excerpt& excerpt) {
    const std::vector<std::string> terms = documents::terms_of(excerpt.text());
    for (const std::string& term : terms) ++postings_[term][lengths_.size()];
    lengths_.push_back(terms.size());
}

const std::map<size_t, size_t>& TermIndex::postings(const std::string& term) const {
    static const std::map<size_t, size_t> none;
    const auto found = postings_.find(term);
    return found == postings_.end() ? none : found->second;
}

double TermIndex::rarity(size_t count) const {
    return documents::inverse_frequency(count, lengths_.size());
}

std::vector<double> TermIndex::scores(const Terms& query) const {
    constexpr double kSaturation = 1.2;  // BM25's k1 and b.
    constexpr double kLengthShare = 0.75;
    const auto total = static_cast<double>(std::ranges::fold_left(lengths_, 0UZ, std::plus()));
    std::vector<double> scores(lengths_.size());
    for (const std::string& term : query) {
        const double weight = rarity(postings(term).size()) * (kSaturation + 1);
        for (const auto& [index, count] : postings(term)) {
            const double length = static_cast<double>(lengths_[index] * lengths_.size()) / total;
            const auto frequency = static_cast<double>(count);
            scores[index] +=
                weight * frequency / (frequency + kSaturation * (1 - kLengthShare + kLengthShare * length));
        }
    }
    return scores;
}

Excerpt best_match(std::span<const Excerpt> excerpts, std::string_view query) {
    const std::vector<double> scores = TermIndex(excerpts).scores(distinct_terms(query));
    return excerpts[std::ranges::max_element(scores) - scores.begin()];
}

}  // namespace reprise::app
