#include "sampling/grammar_triggers.h"

#include <fmt/format.h>

#include <algorithm>
#include <regex>

#include "base/error.h"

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

GrammarTriggers::GrammarTriggers(const Grammar& grammar)
    : trigger_tokens_(grammar.trigger_tokens), words_(grammar.trigger_words) {
    for (const std::string& pattern : grammar.trigger_patterns) patterns_.push_back({compile(pattern)});
}

GrammarTriggers::~GrammarTriggers() = default;

std::optional<GrammarTriggers::Match> GrammarTriggers::add(Token token, std::string_view piece) {
    if (std::ranges::contains(trigger_tokens_, token)) return Match{.tokens = {token}};
    const size_t searched = text_.size();
    tokens_.push_back(token);
    starts_.push_back(searched);
    text_ += piece;

    size_t start = std::string::npos;
    for (const std::string& word : words_)
        start = std::min(start, text_.find(word, searched - std::min(searched, word.size())));
    for (const Pattern& pattern : patterns_) start = std::min(start, pattern.find_in(text_));
    if (start == std::string::npos) return std::nullopt;
    if (start == text_.size()) return Match{};

    const auto first = std::ranges::upper_bound(starts_, start) - 1;
    return Match{.tokens = {tokens_.begin() + (first - starts_.begin()), tokens_.end()},
                 .skipped = start - *first};
}

}  // namespace reprise::sampling
