#include "documents/search/ranking.h"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <unordered_map>

#include "documents/search/fragments.h"
#include "documents/search/index_file.h"
#include "documents/search/terms.h"

namespace reprise::documents {
namespace {

/// How many of the best passages go on to each of the later, slower stages. A stage only adds to a
/// relevance, so these stay ahead of the rest.
constexpr size_t kContenders = 20;
constexpr size_t kReranked = 5;

/// Once a query has read this many postings, it leaves out each further term that one passage in
/// kCommonTermShare has. Such terms take most of the time, and change the ranking least.
constexpr size_t kPostingsBudget = 100'000;
constexpr size_t kCommonTermShare = 8;

// In BM25's units: for a standard deviation of similarity, and for a unit of a reranker's log-odds.
constexpr double kVectorWeight = 4;
constexpr double kRerankWeight = 2;

struct Relevances {
    std::unordered_map<PassageId, double> of_passages;

    /// What a passage of average length would get from having each of the query's words once.
    double of_all_words = 0;
};

Relevances relevance_by_words(IndexFile& index, std::span<const QueryTerm> terms) {
    const auto total = static_cast<size_t>(index.passage_count());
    Relevances relevances;
    size_t read = 0;
    for (const QueryTerm& term : terms) {
        const size_t limit = read < kPostingsBudget ? SIZE_MAX : total / kCommonTermShare;
        const std::vector<ScoredPassage> postings = index.postings(term, limit);
        if (postings.size() == limit) continue;
        read += postings.size();
        const double weight = term.weight * inverse_frequency(postings.size(), total);
        for (const auto& [id, score] : postings) relevances.of_passages[id] += weight * score;
        relevances.of_all_words += weight;
    }
    return relevances;
}

/// Models differ in the range of their cosines, so each is measured against all the others of this query.
void add_similarities(std::span<const ScoredPassage> cosines, double trust, Relevances& relevances) {
    if (cosines.empty()) return;
    const auto count = static_cast<double>(cosines.size());
    double mean = 0;
    double variance = 0;
    for (const ScoredPassage& cosine : cosines) mean += cosine.score / count;
    for (const ScoredPassage& cosine : cosines) variance += std::pow(cosine.score - mean, 2) / count;
    const double deviation = std::max(std::sqrt(variance), 1e-6);
    const auto evidence = [&](double cosine) {
        return trust * kVectorWeight * std::log1p(std::exp((cosine - mean) / deviation));
    };

    // A passage that has the words but no vector yet gets the benefit of the doubt.
    const double best = evidence(std::ranges::max(cosines, {}, &ScoredPassage::score).score);
    for (double& relevance : std::views::values(relevances.of_passages)) relevance += best;
    for (const auto& [id, cosine] : cosines) {
        const auto [entry, is_new] = relevances.of_passages.try_emplace(id, best);
        entry->second += evidence(cosine) - best;
    }
}

std::vector<SearchHit> best_hits(IndexFile& index, const Relevances& relevances, const SearchQuery& query) {
    const std::vector<PassageRange> scope =
        query.ids ? index.passages_of(*query.ids) : std::vector<PassageRange>{{.first = 0, .end = INT64_MAX}};
    std::vector<ScoredPassage> passages;
    for (const auto& [id, relevance] : relevances.of_passages) {
        const auto range = std::ranges::upper_bound(scope, id, {}, &PassageRange::end);
        if (range != scope.end() && range->first <= id) passages.emplace_back(id, relevance);
    }
    const auto count = static_cast<ptrdiff_t>(std::min(passages.size(), std::max(query.limit, kContenders)));
    std::ranges::partial_sort(passages, passages.begin() + count, {},
                              [](const ScoredPassage& one) { return std::pair(-one.score, one.id); });
    std::vector<SearchHit> hits;
    for (const auto& [id, relevance] : passages | std::views::take(count))
        hits.emplace_back(index.hit(id)).relevance = relevance;
    return hits;
}

/// Unrelated words share stems. That does little to a ranking, but is no reason to return a passage.
void drop_coincidences(std::vector<SearchHit>& hits, std::string_view query) {
    const std::vector<Word> wanted = words_of(query);
    std::erase_if(hits, [&](const SearchHit& hit) {
        const std::vector<Word> words = words_of(hit.text);
        return std::ranges::find_first_of(words, wanted, &Word::resembles) == words.end();
    });
}

void sort_hits(std::span<SearchHit> hits) {
    std::ranges::stable_sort(hits, std::greater(), &SearchHit::relevance);
}

void rerank_hits(std::span<SearchHit> hits, const SearchQuery& query) {
    const std::vector<float> odds = query.rerank(hits);
    const float worst = std::ranges::min(odds);
    for (auto [hit, own] : std::views::zip(hits, odds)) hit.relevance += kRerankWeight * (own - worst);
    sort_hits(hits);
}

}  // namespace

std::vector<SearchHit> rank_passages(IndexFile& index, const SearchQuery& query) {
    const std::vector<QueryTerm> terms = query_terms(query.text);
    if (terms.empty()) return {};
    std::shared_ptr<void> snapshot = index.snapshot();
    Relevances relevances = relevance_by_words(index, terms);
    if (!query.vector.empty())
        add_similarities(index.similarities(query.embedder, query.vector), query.vector_trust, relevances);
    std::vector<SearchHit> hits = best_hits(index, relevances, query);
    snapshot.reset();

    if (query.vector.empty()) drop_coincidences(hits, query.text);
    compare_fragments(query.text, hits, kContenders);
    sort_hits(hits);
    if (query.rerank && hits.size() > 1)
        rerank_hits(std::span(hits).first(std::min(hits.size(), kReranked)), query);
    hits.resize(std::min(hits.size(), query.limit));
    for (SearchHit& hit : hits) hit.score = hit.relevance / (hit.relevance + relevances.of_all_words / 2);
    return hits;
}

double inverse_frequency(size_t holders, size_t total) {
    return std::log((static_cast<double>(total) + 1) / (static_cast<double>(holders) + 0.5));
}

}  // namespace reprise::documents
