#include "documents/search/fragments.h"

#include <algorithm>
#include <ranges>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "documents/search/boundaries.h"
#include "documents/search/ranking.h"
#include "documents/search/terms.h"

namespace reprise::documents {
namespace {

constexpr size_t kFragmentLetters = 4;

// A word has about four fragments, and counts twice in BM25.
constexpr double kFragmentWeight = 0.5;
constexpr double kNameFragmentWeight = 0.25;

/// Fragments of the query, by their numbers.
using FragmentSet = std::set<size_t>;

/// A fragment may include the start or the end of its word.
template <class Take>
void for_each_fragment(std::string_view text, const Take& take) {
    for (const Word& word : words_of(text)) {
        const std::u32string padded = U' ' + word.plain + U' ';
        for (size_t start = 0; start == 0 || start + kFragmentLetters <= padded.size(); ++start)
            take(padded.substr(start, kFragmentLetters));
    }
}

class QueryFragments {
public:
    explicit QueryFragments(std::string_view query) {
        for_each_fragment(query,
                          [&](const std::u32string& one) { numbers_.try_emplace(one, numbers_.size()); });
    }

    [[nodiscard]] size_t size() const { return numbers_.size(); }

    [[nodiscard]] FragmentSet found_in(std::string_view text) const {
        FragmentSet found;
        for_each_fragment(text, [&](const std::u32string& one) {
            if (const auto known = numbers_.find(one); known != numbers_.end()) found.insert(known->second);
        });
        return found;
    }

private:
    std::unordered_map<std::u32string, size_t> numbers_;
};

struct SharedFragments {
    struct Sentence {
        std::string_view text;
        FragmentSet fragments;
    };

    SharedFragments(const QueryFragments& query, std::string_view passage) {
        size_t start = 0;
        const auto add_until = [&](size_t end) {
            const std::string_view text = without_margins(passage.substr(start, end - start));
            all.insert_range(sentences.emplace_back(text, query.found_in(text)).fragments);
            start = end;
        };
        for (const Boundary& boundary : find_boundaries(passage)) {
            if (boundary.kind >= Break::sentence) add_until(boundary.offset);
        }
        add_until(passage.size());
    }

    std::vector<Sentence> sentences;
    FragmentSet all;
};

}  // namespace

void compare_fragments(std::string_view query, std::span<SearchHit> hits, size_t contenders) {
    contenders = std::min(contenders, hits.size());
    const QueryFragments fragments(query);
    std::vector<SharedFragments> shared;
    for (const SearchHit& hit : hits) shared.emplace_back(fragments, hit.text);

    std::vector<size_t> holders(fragments.size());
    for (const SharedFragments& one : std::span(shared).first(contenders)) {
        for (const size_t fragment : one.all) ++holders[fragment];
    }
    const auto weight_of = [&](const FragmentSet& set) {
        double sum = 0;
        for (const size_t fragment : set) sum += inverse_frequency(holders[fragment], contenders);
        return sum;
    };

    for (size_t i = 0; i < hits.size(); ++i) {
        SearchHit& hit = hits[i];
        const SharedFragments::Sentence& best = *std::ranges::max_element(
            shared[i].sentences, {}, [&](const auto& sentence) { return weight_of(sentence.fragments); });
        const auto offset = static_cast<size_t>(best.text.data() - hit.text.data());
        hit.match_start = hit.start + count_code_points(std::string_view(hit.text).substr(0, offset));
        hit.match_end = hit.match_start + count_code_points(best.text);
        if (i >= contenders) continue;
        hit.relevance += kFragmentWeight * (weight_of(shared[i].all) + weight_of(best.fragments)) +
                         kNameFragmentWeight * weight_of(fragments.found_in(hit.name));
    }
}

}  // namespace reprise::documents
