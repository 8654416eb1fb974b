#include "sampling/grammar_sampler.h"

#include <fmt/format.h>

#include <chrono>
#include <cmath>
#include <ctime>
#include <limits>
#include <span>
#include <stdexcept>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/utf8.h"
#include "sampling/gbnf.h"

namespace reprise::sampling {
namespace {

/// An ambiguous grammar can double its work with each character, while all other requests wait.
constexpr std::chrono::milliseconds kMaxStepTime(250);

/// Not the wall clock, so that a busy machine fails no request.
std::chrono::nanoseconds thread_time() {
    timespec now{};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return std::chrono::seconds(now.tv_sec) + std::chrono::nanoseconds(now.tv_nsec);
}

llama_sampler_ptr load(const std::string& text, const model::Vocabulary& vocabulary) try {
    check_gbnf(text,
               [&](std::string_view spelling) { return vocabulary.tokenize(spelling, {}).size() == 1; });
    llama_sampler_ptr matcher(llama_sampler_init_grammar(vocabulary.handle(), text.c_str(), "root"));
    if (!matcher) {
        throw Error(
            ErrorKind::invalid,
            "repeats an item that may be empty, or repeats a group too often: simplify its repetitions");
    }
    return matcher;
} catch (const Error& mistake) {
    throw Error(ErrorKind::invalid, fmt::format("`grammar` {}", mistake.what()));
}

}  // namespace

GrammarSampler::GrammarSampler(const Grammar& grammar, const ReasoningBudget& reasoning,
                               const model::Vocabulary& vocabulary)
    : vocabulary_(vocabulary),
      text_(grammar.text),
      is_plain_text_(grammar.is_plain_text),
      matcher_(load(text_, vocabulary)) {
    if (grammar.lazy) triggers_.emplace(grammar, reasoning);
}

void GrammarSampler::mask(llama_token_data_array& candidates) const {
    if (triggers_) return;
    // llama.cpp may not know every end token, so each is replaced with one that it does know.
    std::vector<std::pair<Token*, Token>> ends;
    for (llama_token_data& candidate : std::span(candidates.data, candidates.size)) {
        if (vocabulary_.ends_generation(candidate.id))
            ends.emplace_back(&candidate.id, std::exchange(candidate.id, vocabulary_.end_tokens().front()));
    }
    llama_sampler_apply(matcher_.get(), &candidates);
    for (const auto& [id, token] : ends) *id = token;
    for (llama_token_data& candidate : std::span(candidates.data, candidates.size)) {
        if (!std::isfinite(candidate.logit)) continue;
        std::string bytes = unfinished_ + vocabulary_.piece(candidate.id, /*special=*/true);
        bytes.resize(bytes.size() - utf8::unfinished_tail(bytes));
        const bool is_control = is_plain_text_ && !vocabulary_.ends_generation(candidate.id) &&
                                vocabulary_.piece(candidate.id, /*special=*/false).empty();
        // llama.cpp accepts overlong UTF-8, which clients would reject.
        if (is_control || !utf8::is_valid(bytes)) candidate.logit = -std::numeric_limits<float>::infinity();
    }
}

bool GrammarSampler::allows(Token token) const {
    llama_token_data candidate{.id = token, .logit = 0, .p = 0};
    llama_token_data_array alone{.data = &candidate, .size = 1, .selected = -1, .sorted = false};
    mask(alone);
    return std::isfinite(candidate.logit);
}

bool GrammarSampler::accept(Token token) try {
    if (vocabulary_.ends_generation(token)) return true;
    const std::string piece = vocabulary_.piece(token, /*special=*/true);
    unfinished_ += piece;
    unfinished_.erase(0, unfinished_.size() - utf8::unfinished_tail(unfinished_));

    const std::chrono::nanoseconds start = thread_time();
    if (!triggers_) {
        llama_sampler_accept(matcher_.get(), token);
    } else if (const auto match = triggers_->add(token, piece)) {
        start_at(*match);
        return true;
    }
    return thread_time() - start < kMaxStepTime;
} catch (const std::runtime_error&) {
    return false;  // The grammar does not match its own trigger.
}

void GrammarSampler::start_at(const GrammarTriggers::Match& match) {
    triggers_.reset();
    if (match.skipped > 0) {
        // llama.cpp can start a grammar in the middle of a token only as a lazy grammar.
        const std::string pattern = fmt::format(R"(^[\s\S]{{{}}}([\s\S]))", match.skipped);
        const char* patterns = pattern.c_str();
        matcher_.reset(llama_sampler_init_grammar_lazy_patterns(vocabulary_.handle(), text_.c_str(), "root",
                                                                &patterns, 1, nullptr, 0));
    }
    for (const Token token : match.tokens) llama_sampler_accept(matcher_.get(), token);
}

}  // namespace reprise::sampling
