#include "sampling/grammar_triggers.h"

#include <fmt/format.h>

#include <algorithm>
#include <regex>

#include "base/error.h"
#include "sampling/reasoning_budget.h"

namespace reprise::sampling {
namespace {

constexpr size_t kMaxPatternBytes = 1024;  // Compiling one recurses.

#ifdef __GLIBCXX__
constexpr auto kSyntax = std::regex::ECMAScript | std::regex_constants::__polynomial;  // Never backtracks.
#else
constexpr auto kSyntax = std::regex::ECMAScript;
#endif

std::regex compile(const std::string& pattern) try {
    if (pattern.size() > kMaxPatternBytes) {
        throw Error(
            ErrorKind::invalid,
            fmt::format("`grammar_triggers` has a pattern of over {} bytes: shorten it", kMaxPatternBytes));
    }
    return std::regex(pattern, kSyntax);
} catch (const std::regex_error& failure) {
    throw Error(
        ErrorKind::invalid,
        fmt::format("`grammar_triggers` has a pattern that is not valid, {:?}: {}", pattern, failure.what()));
}

}  // namespace

struct GrammarTriggers::Pattern {
    std::regex regex;

    [[nodiscard]] size_t find_in(const std::string& text) const {
        std::smatch match;
        if (!std::regex_search(text, match, regex)) return std::string::npos;
        for (size_t group = 1; group < match.size(); ++group) {
            if (match.length(group) > 0) return static_cast<size_t>(match.position(group));
        }
        return static_cast<size_t>(match.position());
    }
};

GrammarTriggers::GrammarTriggers(const Grammar& grammar, const ReasoningBudget& reasoning)
    : trigger_tokens_(grammar.trigger_tokens),
      words_(grammar.trigger_words),
      reasoning_open_(reasoning.is_open ? "" : trimmed_tag(reasoning.open)),
      reasoning_close_(trimmed_tag(reasoning.close)),
      may_reason_(grammar.skips_reasoning && !reasoning_close_.empty()) {
    for (const std::string& pattern : grammar.trigger_patterns) patterns_.push_back({compile(pattern)});
}

GrammarTriggers::~GrammarTriggers() = default;

std::optional<GrammarTriggers::Match> GrammarTriggers::add(Token token, std::string_view piece) {
    if (std::ranges::contains(trigger_tokens_, token)) return Match{.tokens = {token}};
    size_t searched = text_.size();
    tokens_.push_back(token);
    starts_.push_back(searched);
    text_ += piece;

    if (may_reason_) {
        const std::optional<size_t> end = end_of_reasoning(searched);
        if (!end) return std::nullopt;
        may_reason_ = false;
        searched = words_from_ = *end;
    }
    size_t start = std::string::npos;
    for (const std::string& word : words_)
        start = std::min(start, text_.find(word, searched - std::min(searched - words_from_, word.size())));
    for (const Pattern& pattern : patterns_) start = std::min(start, pattern.find_in(text_));
    if (start == std::string::npos) return std::nullopt;
    if (start == text_.size()) return Match{};

    const auto first = std::ranges::upper_bound(starts_, start) - 1;
    return Match{.tokens = {tokens_.begin() + (first - starts_.begin()), tokens_.end()},
                 .skipped = start - *first};
}

std::optional<size_t> GrammarTriggers::end_of_reasoning(size_t searched) const {
    // An opening tag counts only at the start of the answer.
    const std::string_view answer =
        std::string_view(text_).substr(std::min(text_.find_first_not_of(kTagSpace), text_.size()));
    if (!answer.starts_with(reasoning_open_))
        return reasoning_open_.starts_with(answer) ? std::nullopt : std::optional(0UZ);
    const size_t close = text_.find(reasoning_close_, searched - std::min(searched, reasoning_close_.size()));
    return close == std::string::npos ? std::nullopt : std::optional(close + reasoning_close_.size());
}

}  // namespace reprise::sampling
