#include "server/fields/footprint.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <ranges>
#include <utility>

#include "base/error.h"
#include "base/os/machine.h"
#include "sampling/gbnf.h"

namespace reprise::server {
namespace {

/// A request may use 256 MiB. This is what remains after the largest body and its parsed JSON.
constexpr size_t kMaxFootprint = 112 * kMiB;
/// We never impose a token limit below this on our own, since it would cut ordinary answers short.
constexpr size_t kMinImpliedTokens = 4096;

constexpr size_t kBytesPerPromptToken = 16;
constexpr size_t kBytesPerPiece = 96;
constexpr size_t kBytesPerBias = 32;
constexpr size_t kBytesPerEntry = 128;  ///< In a table that a sampler builds.

/// The memory that one answer takes for a field.
struct Share {
    std::string_view field;
    size_t bytes = 0;
};

size_t phrase_bytes(std::ranges::range auto&& phrases) {
    constexpr size_t kCopies = 3;
    size_t bytes = 0;
    for (const std::string& phrase : phrases) bytes += kCopies * (sizeof(std::string) + phrase.size());
    return bytes;
}

/// A regular expression has about a state for each character, once its counted repetitions are written out.
size_t pattern_bytes(std::string_view pattern) {
    constexpr size_t kMaxStates = 100'000;  // The standard library refuses more.
    size_t states = pattern.size();
    for (const auto part : pattern | std::views::split('{') | std::views::drop(1)) {
        size_t count = 1;
        const std::string_view bounds = std::string_view(part).substr(0, std::string_view(part).find('}'));
        for (const auto bound : bounds | std::views::split(','))
            std::from_chars(bound.data(), bound.data() + bound.size(), count);
        states = std::min(states * (std::min(count, kMaxStates) + 1), kMaxStates);
    }
    return kBytesPerEntry * states;
}

size_t trigger_bytes(const sampling::Grammar& grammar) {
    size_t bytes = phrase_bytes(grammar.trigger_words);
    for (const std::string& pattern : grammar.trigger_patterns)
        bytes += pattern.size() + pattern_bytes(pattern);
    return bytes;
}

size_t grammar_bytes(const sampling::Grammar& grammar) {
    size_t bytes = sampling::grammar_memory_bytes(grammar.text);
    for (const auto& [keyword, at, tool] : grammar.relaxed)
        bytes += phrase_bytes(std::array{keyword, at, tool});
    return bytes;
}

/// DRY lists, for each breaker, the tokens in which it could start.
size_t breaker_bytes(const sampling::SamplingParams& sampling, const model::Vocabulary& vocabulary) {
    size_t bytes = phrase_bytes(sampling.dry_sequence_breakers);
    if (sampling.dry_multiplier == 0) return bytes;
    for (Token token = 0; std::cmp_less(token, vocabulary.size()); ++token) {
        const std::string piece = vocabulary.piece(token, /*special=*/true);
        for (const std::string& breaker : sampling.dry_sequence_breakers)
            bytes += !breaker.empty() && piece.contains(breaker.front()) ? kBytesPerEntry : 0;
    }
    return bytes;
}

[[noreturn]] void refuse_footprint(size_t answers, std::string_view cause, std::string_view remedy) {
    throw Error(ErrorKind::invalid,
                fmt::format("{} with this {} would take more than {} MiB of memory: {}",
                            answers == 1 ? "an answer" : fmt::format("{} answers", answers), cause,
                            kMaxFootprint / kMiB, remedy));
}

/// The bytes that remain for each answer's tokens once its settings are counted.
size_t room_beside(const scheduler::Request& settings, size_t prompt_tokens, size_t answers,
                   const app::LoadedModel& loaded) {
    const sampling::SamplingParams& sampling = settings.sampling;
    const auto window_bytes = [context = loaded.scheduler.properties().context](int32_t tokens) {
        return 2 * sizeof(Token) * (tokens < 0 ? context : std::min<size_t>(tokens, context));
    };
    const auto shares = std::to_array<Share>({
        {"prompt", kBytesPerPromptToken * prompt_tokens},
        {"`logit_bias`", kBytesPerBias * sampling.biases.size()},
        {"`stop`", phrase_bytes(settings.stop)},
        {"`preserved_tokens`", 2 * phrase_bytes(settings.preserved_tokens | std::views::values)},
        {"grammar or schema", grammar_bytes(sampling.grammar)},
        {"`grammar_triggers`", trigger_bytes(sampling.grammar)},
        {"`dry_sequence_breakers`", breaker_bytes(sampling, loaded.model.vocabulary())},
        {"`dry_penalty_last_n`",
         sampling.dry_multiplier == 0 ? 0 : window_bytes(sampling.dry_penalty_last_n)},
        {"`repeat_last_n`", window_bytes(sampling.repeat_last_n)},
    });
    size_t taken = 0;
    for (const Share& share : shares) taken += share.bytes;
    if (taken <= kMaxFootprint / answers) return kMaxFootprint / answers - taken;

    const size_t most = kMaxFootprint / taken;
    refuse_footprint(
        answers, std::ranges::max(shares, {}, &Share::bytes).field,
        most == 0 ? "shorten it" : fmt::format("shorten it, or lower `n` times the prompts to {}", most));
}

}  // namespace

void limit_settings(const scheduler::Request& settings, size_t answers, const app::LoadedModel& loaded) {
    room_beside(settings, 0, answers, loaded);
}

void limit_answers(app::GenerationRequest& generation, const app::LoadedModel& loaded) {
    const scheduler::Request& settings = generation.prompts.front();
    const size_t context = loaded.scheduler.properties().context;
    size_t prompt_tokens = 0;
    size_t shortest = context;
    for (const scheduler::Request& request : generation.prompts) {
        prompt_tokens += request.prompt.size();
        shortest = std::min(shortest, request.prompt.size());
    }
    if (shortest == context)
        return;  // Such a prompt is refused later as a context overflow, in each API's own form.
    const size_t room =
        room_beside(settings, prompt_tokens / generation.prompts.size(), generation.size(), loaded);

    const size_t top = std::min(settings.top_logprobs.value_or(0), loaded.model.vocabulary().size());
    const size_t fitting = room / (kBytesPerPiece + top * sizeof(scheduler::TokenLogprob));
    const size_t possible = settings.shift_after ? SIZE_MAX : context - shortest;
    if (std::min(settings.max_tokens.value_or(possible), possible) <= fitting) return;
    if (settings.max_tokens || fitting < kMinImpliedTokens) {
        refuse_footprint(generation.size(), top == 0 ? "length" : "length and `top_logprobs` or `n_probs`",
                         fmt::format("ask for fewer, or set `max_tokens` to at most {}", fitting));
    }
    for (scheduler::Request& request : generation.prompts) request.max_tokens = fitting;
}

}  // namespace reprise::server
