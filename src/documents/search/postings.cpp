#include "documents/search/postings.h"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <set>

#include "documents/search/boundaries.h"
#include "documents/search/terms.h"

namespace reprise::documents {
namespace {

// BM25's usual k1 and b. The average length is fixed, so that a passage's weights depend on no other.
constexpr double kSaturation = 1.2;
constexpr double kLengthShare = 0.75;
constexpr double kAverageCodePoints = 1200;

constexpr double kWeightStep = (kSaturation + 1) / ('z' - 'a' + 1);

/// Bounds the work for a query that is a whole pasted text.
constexpr size_t kMaxQueryTerms = 512;

enum class TermKind : uint8_t { spelling, stem };

/// FNV-1a.
uint64_t term_hash(TermKind kind, std::u32string_view term) {
    constexpr uint64_t kPrime = 0x100000001B3;
    uint64_t hash = (0xCBF29CE484222325 ^ static_cast<uint64_t>(kind)) * kPrime;
    for (const char32_t point : term) hash = (hash ^ point) * kPrime;
    return hash;
}

/// Nine digits make it a chance of one in 100 million that a term collides with any of a million others.
std::string token_of(uint64_t hash, char weight) {
    constexpr std::string_view kDigits = "0123456789abcdefghijklmnopqrstuvwxyz";
    std::string token;
    for (int i = 0; i < 9; ++i, hash /= kDigits.size()) token += kDigits[hash % kDigits.size()];
    return token + weight;
}

/// Calls `take` with the hash, the weight and the word of each term, in order. A word counts once as it is
/// spelled and once by its stem. The shortest words are the commonest, and for them one term stands for both.
template <class Take>
void for_each_term(std::string_view text, const Take& take) {
    for (const Word& word : words_of(text)) {
        const std::u32string_view stem = word.stem();
        const bool is_own_stem = word.text.size() <= 3 && stem == word.text;
        take(term_hash(TermKind::stem, stem), is_own_stem ? 2 : 1, word);
        if (!is_own_stem) take(term_hash(TermKind::spelling, word.text), 1, word);
    }
}

}  // namespace

std::string passage_tokens(std::string_view text) {
    std::vector<uint64_t> hashes;
    for_each_term(text,
                  [&](uint64_t hash, double /*weight*/, const Word& /*word*/) { hashes.push_back(hash); });
    std::ranges::sort(hashes);
    const double length = static_cast<double>(count_code_points(text)) / kAverageCodePoints;
    const double damping = kSaturation * (1 - kLengthShare + kLengthShare * length);
    std::string tokens;
    for (const auto same : hashes | std::views::chunk_by(std::equal_to())) {
        const auto count = static_cast<double>(same.size());
        const double weight = count * (kSaturation + 1) / (count + damping);
        tokens += token_of(same.front(), static_cast<char>('a' + static_cast<int>(weight / kWeightStep)));
        tokens += ' ';
    }
    return tokens;
}

std::vector<QueryTerm> query_terms(std::string_view text) {
    std::set<uint64_t> seen;
    std::vector<QueryTerm> terms;
    for_each_term(text, [&](uint64_t hash, double weight, const Word& word) {
        if (terms.size() < kMaxQueryTerms && seen.insert(hash).second)
            terms.emplace_back(token_of(hash, 'a'), token_of(hash, 'z'), weight, word.text.size());
    });
    std::ranges::stable_sort(terms, std::greater(), &QueryTerm::letters);
    return terms;
}

double token_weight(std::string_view token) {
    return (token.back() - 'a' + 0.5) * kWeightStep;
}

}  // namespace reprise::documents
