#include "app/answers/citations.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <optional>
#include <ranges>
#include <string>

#include "documents/search/boundaries.h"
#include "documents/search/terms.h"

namespace reprise::app {
namespace {

using documents::count_code_points;

// The weight of a term runs up to 1, which is that of a long word in only one sentence. These were chosen on
// a small model's answers: see `scripts/bench answers`.
constexpr double kQuestionShare = 0.7;   ///< Of a term's weight, if it is the question's.
constexpr double kRewordingShare = 0.4;  ///< If no source has it, and it is neither a name nor a number.
constexpr double kSentenceCost = 0.2;    ///< What a sentence must add to be quoted too.
constexpr double kQuoteCost = 1;         ///< What a claim's further quote must add.
constexpr double kLeastWeight = 0.6;     ///< Less than this says nothing.
constexpr double kLeastSupport = 0.5;    ///< The share of a claim's weight that its quotes must have.
constexpr size_t kMaxQuotesPerClaim = 3;

bool is_digit(char byte) {
    return byte >= '0' && byte <= '9';
}

bool is_number(std::string_view term) {
    return std::ranges::all_of(term, is_digit);
}

/// The strings and numbers of a JSON text, without its keys.
std::vector<TextRange> json_values(std::string_view json) {
    std::vector<TextRange> values;
    for (size_t begin = 0; (begin = json.find_first_of("\"0123456789", begin)) != std::string_view::npos;) {
        const bool is_string = json[begin] == '"';
        size_t end =
            is_string ? ++begin : std::min(json.find_first_not_of("0123456789.", begin), json.size());
        while (is_string && end < json.size() && json[end] != '"') end += json[end] == '\\' ? 2 : 1;
        end = std::min(end, json.size());
        const size_t after = std::min(is_string ? end + 1 : end, json.size());
        if (!documents::without_margins(json.substr(after)).starts_with(':')) values.push_back({begin, end});
        begin = after;
    }
    return values;
}

std::vector<TextRange> claims_in(std::string_view answer) {
    const std::string_view bare = documents::without_margins(answer);
    if (bare.starts_with('{') || (bare.starts_with('[') && bare.ends_with(']'))) return json_values(answer);
    std::vector<TextRange> claims;
    for (const TextRange sentence : cut_sentences(answer))
        claims.push_back(range_in(answer, documents::without_margins(sentence.of(answer))));
    return claims;
}

/// Without the number of a list's item or a word such as "Yes,", which no source need have.
std::string_view without_opener(std::string_view claim) {
    constexpr size_t kLongestBytes = 4;
    const size_t space = claim.find(' ');
    if (space > kLongestBytes || space == 0) return claim;
    const bool is_opener = is_digit(claim[0])
                               ? space < kLongestBytes && std::string_view(".)").contains(claim[space - 1])
                               : claim[space - 1] == ',';
    return is_opener ? claim.substr(space + 1) : claim;
}

/// Names that share a stem may differ, as Austria and Australia do. Only a short ending may.
bool is_same_name(std::u32string_view a, std::u32string_view b) {
    constexpr size_t kLongestEnding = 2;
    const auto common = static_cast<size_t>(std::ranges::mismatch(a, b).in1 - a.begin());
    return common + kLongestEnding >= std::max(a.size(), b.size());
}

}  // namespace

std::vector<TextRange> cut_sentences(std::string_view text) {
    std::vector<TextRange> sentences{{.begin = 0, .end = text.size()}};
    for (const documents::Boundary& boundary : documents::find_boundaries(text)) {
        if (boundary.kind < documents::Break::sentence) continue;
        sentences.back().end = boundary.offset;
        sentences.push_back({.begin = boundary.offset, .end = text.size()});
    }
    return sentences;
}

std::vector<Excerpt> quotable_sentences(std::span<const Excerpt> excerpts) {
    std::vector<Excerpt> sentences;
    for (const Excerpt& excerpt : excerpts) {
        const std::string_view text = excerpt.text();
        for (const TextRange sentence : cut_sentences(text)) {
            std::string_view rest = documents::without_margins(sentence.of(text));
            const bool is_long = count_code_points(rest) > Citation::kMaxCharacters;
            while (!rest.empty()) {
                // Pieces of a third can be joined again around any place.
                const std::string_view most =
                    is_long ? documents::first_code_points(rest, Citation::kMaxCharacters / 3) : rest;
                const size_t line_end = most.size() < rest.size() ? most.rfind('\n') : std::string_view::npos;
                const size_t end = line_end != std::string_view::npos
                                       ? line_end
                                       : documents::word_break_before(rest, most.size());
                sentences.push_back(excerpt.part(documents::without_margins(rest.substr(0, end))));
                rest = documents::without_margins(rest.substr(end));
            }
        }
    }
    return sentences;
}

/// Finds the citations of one claim.
class Citer::Claim {
public:
    Claim(const Citer& citer, std::string_view text) : citer_(citer) {
        text = without_opener(text);
        const Terms names = names_in(text);
        const Terms claimed = distinct_terms(text);
        const Terms asked = distinct_terms(citer.question_);
        const std::string both = fmt::format("{} {}", text, citer.question_);
        Terms seen;
        for (auto [term, word] : std::views::zip(documents::terms_of(both), documents::words_of(both))) {
            const Postings& postings = citer.index_.postings(term);
            if (!seen.insert(term).second || (postings.empty() && citer.names_.contains(term))) continue;
            const double weight = weight_of(term, word.plain, postings.size());
            terms_.push_back({.text = term,
                              .word = word.plain,
                              .postings = &postings,
                              .weight = weight,
                              .is_fact = is_number(term) || (names.contains(term) && weight >= kLeastWeight),
                              .needs_support = !asked.contains(term)});
        }
        // A claim that only picks among the question's words, as in "It is green", is judged by all of its
        // own.
        if (total(std::mem_fn(&Term::needs_support)) < kLeastWeight) {
            for (Term& term : terms_) term.needs_support = claimed.contains(term.text);
        }
        for (Term& term : terms_) {
            if (!term.is_fact && term.postings->empty()) term.weight *= kRewordingShare;
        }
    }

    std::vector<Excerpt> quotes() && {
        std::vector<Excerpt> found;
        while (found.size() < kMaxQuotesPerClaim) {
            const std::optional<Run> run = best_run();
            if (!run || (!found.empty() && run->gain < kQuoteCost)) break;
            for (Term& term : terms_) term.is_quoted |= is_in(term, *run);
            found.push_back(citer_.quote(run->first, run->last));
        }
        if (!is_supported(found)) found.clear();
        return found;
    }

private:
    using Postings = std::map<size_t, size_t>;

    struct Term {
        std::string text;
        std::u32string word;  ///< The first that has it as its stem.
        const Postings* postings = nullptr;
        double weight = 0;
        bool is_fact = false;  ///< A name or a number, for which there are no other words.
        bool needs_support = false;
        bool is_quoted = false;
    };

    /// Neighbouring sentences, both ends included.
    struct Run {
        size_t first = 0;
        size_t last = 0;
        double gain = 0;
    };

    /// In a short source even "the" is rare, so a short word counts for less too.
    [[nodiscard]] double weight_of(std::string_view term, std::u32string_view word, size_t sentences) const {
        constexpr double kLongWord = 4;
        const auto size = static_cast<double>(std::max(term.size(), word.size()));
        const double length = is_number(term) ? 1 : std::min(size / kLongWord, 1.0);
        return length * citer_.index_.rarity(std::max(sentences, 1UZ)) / citer_.index_.rarity(1);
    }

    template <class Predicate>
    [[nodiscard]] double total(const Predicate& counts) const {
        double sum = 0;
        for (const Term& term : terms_) sum += counts(term) ? term.weight : 0;
        return sum;
    }

    static bool is_in(const Term& term, const Run& run) {
        const auto next = term.postings->lower_bound(run.first);
        return next != term.postings->end() && next->first <= run.last;
    }

    /// The run that has the most of what is not quoted yet.
    [[nodiscard]] std::optional<Run> best_run() const {
        std::set<size_t> starts;
        for (const Term& term : terms_) {
            if (!term.is_quoted && term.weight > kSentenceCost)
                starts.insert_range(*term.postings | std::views::keys);
        }
        std::optional<Run> best;
        for (const size_t first : starts) {
            for (Run run{.first = first, .last = first}; citer_.can_quote(first, run.last); ++run.last) {
                const auto is_new = [&](const Term& term) { return !term.is_quoted && is_in(term, run); };
                const double support =
                    total([&](const Term& term) { return term.needs_support && is_new(term); });
                if (support == 0) continue;
                run.gain = support - kSentenceCost * static_cast<double>(run.last - first) +
                           kQuestionShare *
                               total([&](const Term& term) { return !term.needs_support && is_new(term); });
                if (!best || run.gain > best->gain) best = run;
            }
        }
        return best;
    }

    [[nodiscard]] bool is_supported(std::span<const Excerpt> quotes) const {
        std::vector<documents::Word> words;
        for (const Excerpt& quote : quotes) words.append_range(documents::words_of(quote.text()));
        const auto is_missing_fact = [&](const Term& term) {
            const auto is_it = [&](const documents::Word& word) {
                return is_same_name(word.plain, term.word);
            };
            return term.needs_support && term.is_fact &&
                   !(term.is_quoted && std::ranges::any_of(words, is_it));
        };
        const double needed = total(std::mem_fn(&Term::needs_support));
        const double quoted = total([](const Term& term) { return term.needs_support && term.is_quoted; });
        // A short answer may be a word that its source often has, as the name of its subject is.
        const double least =
            quoted == needed ? kLeastWeight / 3 : std::max(kLeastWeight, kLeastSupport * needed);
        return quoted >= least && std::ranges::none_of(terms_, is_missing_fact);
    }

    const Citer& citer_;
    std::vector<Term> terms_;
};

Citer::Citer(std::span<const Excerpt> excerpts, std::string_view question) : question_(question) {
    for (const Excerpt& excerpt : excerpts) {
        names_.merge(distinct_terms(excerpt.source->name));
        const std::vector<Excerpt> sentences = quotable_sentences({&excerpt, 1});
        sentences_.append_range(sentences);
        ends_.resize(sentences_.size(), sentences_.size());
    }
    index_ = TermIndex(sentences_);
}

std::vector<Citation> Citer::cite(std::string_view answer) const {
    std::vector<Citation> citations;
    if (sentences_.empty()) return citations;
    for (const TextRange claim : claims_in(answer)) {
        for (Excerpt& quote : Claim(*this, claim.of(answer)).quotes())
            citations.push_back({.quote = std::move(quote), .claim = claim});
    }
    return citations;
}

bool Citer::can_quote(size_t first, size_t last) const {
    if (last >= ends_[first]) return false;
    const bool reaches_heading = last > first && sentences_[last].text().starts_with('#');
    return !reaches_heading && count_code_points(quote(first, last).text()) <= Citation::kMaxCharacters;
}

Excerpt Citer::quote(size_t first, size_t last) const {
    return {sentences_[first].source,
            {.begin = sentences_[first].range.begin, .end = sentences_[last].range.end}};
}

}  // namespace reprise::app
