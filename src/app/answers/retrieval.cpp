#include "app/answers/retrieval.h"

#include <algorithm>
#include <array>
#include <map>
#include <ranges>
#include <utility>

#include "app/answers/citations.h"
#include "app/answers/term_index.h"
#include "base/error.h"
#include "base/log.h"
#include "documents/search/passages.h"

namespace reprise::app {
namespace {

/// What the scores of the questions before the last are multiplied by, latest first.
constexpr std::array kEarlierWeights{0.4, 0.35, 0.3};
constexpr double kUsualTerms = 8;  ///< In a question.

std::vector<Excerpt> passages_of(std::span<const SourceRef> sources) {
    std::vector<Excerpt> passages;
    for (const SourceRef& source : sources) {
        const Excerpt whole = Excerpt::all_of(source);
        for (const std::string_view passage :
             documents::split_passages(source->text, source->info.metadata.file.page_starts))
            passages.push_back(whole.part(passage));
    }
    return passages;
}

class Retriever {
public:
    Retriever(const SearchScope& scope, const DocumentLookup& lookup, documents::DocumentStore& store,
              const std::string& tenant)
        : scope_(scope), lookup_(lookup), store_(store), tenant_(tenant) {}

    /// At most `limit`, best first.
    std::vector<Finding> find(const std::string& question, size_t limit) {
        std::vector<Scored> scored = find_stored(question);
        if (!scope_.texts.empty()) scored = rank_with_unstored(scored, question);
        std::ranges::stable_sort(scored, std::greater(), &Scored::first);
        std::vector<Finding> found;
        for (const auto& [score, passage] : scored | std::views::take(limit))
            place(passage, score, question, found);
        return found;
    }

    /// The first passage of each source, if the scope has only a few.
    std::vector<Finding> openings() {
        std::vector<SourceRef> sources = scope_.texts;
        const auto stored = scope_.list ? scope_.list() : std::vector<documents::DocumentInfo>();
        if (sources.size() + stored.size() > SearchScope::kFewSources) return {};
        for (const documents::DocumentInfo& info : stored) {
            if (SourceRef source = fetch(info.id)) sources.push_back(std::move(source));
        }
        std::vector<Finding> found;
        for (const SourceRef& source : sources) {
            const std::vector<Excerpt> passages = passages_of({&source, 1});
            if (!passages.empty()) place(passages.front(), /*score=*/1, /*question=*/"", found);
        }
        return found;
    }

private:
    using Scored = std::pair<double, Excerpt>;

    /// A damaged document fails the search only if it is the best, and not for sharing a word.
    std::vector<Scored> find_stored(const std::string& question) {
        std::vector<Scored> scored;
        if (!scope_.find) return scored;
        for (const documents::SearchHit& hit : scope_.find(question)) {
            try {
                if (const SourceRef source = fetch(hit.document); source && source->info.hash == hit.hash)
                    scored.emplace_back(hit.relevance,
                                        Excerpt{source, {hit.byte_start, hit.byte_start + hit.text.size()}});
            } catch (const Error& failure) {
                if (scored.empty()) throw;
                log::warning("a document is left out of an answer: {}", failure.what());
            }
        }
        return scored;
    }

    /// The store's scores are on another scale, so its passages are scored again beside the others.
    std::vector<Scored> rank_with_unstored(std::span<const Scored> stored, std::string_view question) {
        for (const Excerpt& passage : stored | std::views::values) {
            if (std::ranges::none_of(indexed_, [&](const Excerpt& other) { return other.contains(passage); }))
                index_.add(indexed_.emplace_back(passage));
        }
        const std::vector<double> scores = index_.scores(distinct_terms(question));
        std::vector<Scored> scored;
        for (const auto& [score, passage] : std::views::zip(scores, indexed_)) {
            if (score > 0) scored.emplace_back(score, passage);
        }
        return scored;
    }

    /// Null if the document has been deleted since it was found.
    SourceRef fetch(const std::string& id) try {
        SourceRef& source = fetched_[id];
        if (source) return source;
        documents::Document document = store_.get(tenant_, id);
        return source = std::make_shared<const Source>(document.info, documents::shown_name(document.info),
                                                       std::move(document.text));
    } catch (const Error& failure) {
        if (failure.kind() != ErrorKind::not_found) throw;
        return nullptr;
    }

    const std::vector<documents::Section>& sections_of(const Source& source) {
        // A text that has not been tokenized before may take seconds.
        if (!scope_.still_wanted()) throw Error(ErrorKind::unavailable, "the request was cancelled");
        const auto [entry, is_new] = sections_.try_emplace(&source);
        if (is_new) entry->second = lookup_.chat_sections(source.info, source.text);
        return entry->second;
    }

    /// Adds a passage with its section. Of one that a cut divides, it adds the part with the best sentence.
    void place(Excerpt passage, double score, std::string_view question, std::vector<Finding>& found) {
        const std::vector<documents::Section>& sections = sections_of(*passage.source);
        const auto section_at = [&](const Excerpt& start) {
            return std::ranges::upper_bound(sections, start.range.begin, {}, &documents::Section::end);
        };
        auto section = section_at(passage);
        if (section != sections.end() && section->end < passage.range.end)
            section = section_at(best_match(quotable_sentences({&passage, 1}), question));
        if (section == sections.end()) return;
        passage.range = {.begin = std::max(section->begin, passage.range.begin),
                         .end = std::min(section->end, passage.range.end)};
        found.push_back({.passage = std::move(passage), .section = *section, .score = score});
    }

    const SearchScope& scope_;
    const DocumentLookup& lookup_;
    documents::DocumentStore& store_;
    const std::string& tenant_;
    std::vector<Excerpt> indexed_ = passages_of(scope_.texts);
    TermIndex index_{indexed_};
    std::map<std::string, SourceRef> fetched_;
    std::map<const Source*, std::vector<documents::Section>> sections_;
};

/// Whether the question has names, and the section of `earlier` has none of them.
bool names_new_subject(std::string_view question, const Finding& earlier) {
    const Terms names = names_in(question);
    if (names.empty()) return false;
    const Terms known = distinct_terms(earlier.whole_section().text());
    return std::ranges::none_of(names, [&](const std::string& name) { return known.contains(name); });
}

/// The best score among `findings` in the section of `finding`.
double score_in_section(std::span<const Finding> findings, const Finding& finding) {
    double best = 0;
    for (const Finding& other : findings) {
        if (finding.whole_section().contains(other.passage)) best = std::max(best, other.score);
    }
    return best;
}

}  // namespace

std::vector<Finding> retrieve(const SearchScope& scope, std::span<const std::string> questions,
                              const DocumentLookup& lookup, documents::DocumentStore& store,
                              const std::string& tenant) {
    Retriever retriever(scope, lookup, store, tenant);
    std::vector<Finding> found;
    if (!questions.empty()) found = retriever.find(questions.front(), SearchScope::kPassages);
    std::vector<Finding> earlier;
    for (const auto& [question, weight] : std::views::zip(questions | std::views::drop(1), kEarlierWeights)) {
        // A score grows with the length of its question, which says nothing of the next one's subject.
        const double length =
            std::max(static_cast<double>(distinct_terms(question).size()) / kUsualTerms, 1.0);
        for (Finding& best : retriever.find(question, /*limit=*/1)) {
            if (!names_new_subject(questions.front(), best))
                earlier.emplace_back(std::move(best)).score *= weight / length;
        }
    }
    for (Finding& finding : found) finding.score += score_in_section(earlier, finding);
    for (const Finding& finding : earlier) {
        const auto is_same = [&](const Finding& other) { return other.passage.contains(finding.passage); };
        if (std::ranges::none_of(found, is_same)) found.push_back(finding);
    }
    std::ranges::stable_sort(found, std::greater(), &Finding::score);
    return found.empty() ? retriever.openings() : found;
}

}  // namespace reprise::app
