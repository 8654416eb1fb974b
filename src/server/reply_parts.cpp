#include "server/reply_parts.h"

#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <nlohmann/json.hpp>
#include <random>

#include "base/utf8.h"
#include "server/fields/generation.h"
#include "server/fields/sampling_fields.h"

namespace reprise::server {
namespace {

/// Never infinite: JSON has no infinity, and clients compute with these figures.
double ratio(double amount, double per) {
    return per > 0 ? amount / per : 0;
}

Json candidate_json(const scheduler::TokenLogprob& candidate, const model::Vocabulary& vocabulary) {
    return {{"id", candidate.token},
            {"token", shown_text(candidate, vocabulary)},
            {"bytes", bytes_json(vocabulary.piece(candidate.token, /*special=*/false))},
            {candidate.probability ? "prob" : "logprob",
             candidate.probability.value_or(shown_logprob(candidate))}};
}

/// A few words of `prompt`, from the character in which the token at `position` starts.
std::string words_at(TokenSpan prompt, size_t position, const model::Vocabulary& vocabulary) {
    constexpr size_t kTokens = 12;
    constexpr size_t kLongestCharacter = 4;  // In bytes, which also bounds its tokens.
    const TokenSpan before = prompt.first(position).last(std::min(position, kLongestCharacter));
    const TokenSpan after = prompt.subspan(position).first(std::min(prompt.size() - position, kTokens));
    std::string text = vocabulary.detokenize(before);
    text.erase(0, text.size() - utf8::unfinished_tail(text));
    text += vocabulary.detokenize(after);
    text.resize(text.size() - utf8::unfinished_tail(text));
    return utf8::repair(text);
}

Json cache_json(const scheduler::RequestSummary& summary, TokenSpan prompt,
                const model::Vocabulary& vocabulary) {
    const bool forks = summary.forks && summary.reason != cache::MissReason::never_seen;
    Json json = {{"source", name(summary.source)},
                 {"reason", cache::name(summary.reason)},
                 {"matched", summary.matched_tokens},
                 {"fork_text", forks ? Json(words_at(prompt, summary.matched_tokens, vocabulary)) : Json()},
                 {"pinned", summary.resumed_from_pin},
                 {"pin_at", summary.pin_at ? Json(*summary.pin_at) : Json()},
                 {"restore_ms", summary.restore_ms}};
    if (summary.reason == cache::MissReason::tool_order) json["advice"] = cache::kToolOrderAdvice;
    return json;
}

}  // namespace

std::string_view build_name() {
    return "reprise " REPRISE_VERSION;
}

std::string new_id(std::string_view prefix) {
    std::random_device random;
    return fmt::format("{}{:08x}{:08x}{:08x}{:08x}", prefix, random(), random(), random(), random());
}

bool awaits_results(const app::GenerationResult& answer, const chat::ParsedReply& reply) {
    return reply.has_calls() && !reply.is_in_call() && !answer.is_cut_short();
}

Json object_or_empty(std::string_view arguments) try { return parse_body(arguments); } catch (const Error&) {
    return Json::object();
}

Json speeds_json(const scheduler::RequestSummary& summary) {
    const auto computed = static_cast<double>(summary.computed_tokens);
    // The first token comes from the prefill, and takes none of the decode time.
    const double steps = std::max(0.0, static_cast<double>(summary.generated_tokens) - 1);
    Json speeds = {{"cache_n", summary.cached_tokens},
                   {"prompt_n", summary.computed_tokens},
                   {"prompt_ms", summary.prompt_ms},
                   {"prompt_per_token_ms", ratio(summary.prompt_ms, computed)},
                   {"prompt_per_second", ratio(1000 * computed, summary.prompt_ms)},
                   {"predicted_n", summary.generated_tokens},
                   {"predicted_ms", summary.generate_ms},
                   {"predicted_per_token_ms", ratio(summary.generate_ms, steps)},
                   {"predicted_per_second", ratio(1000 * steps, summary.generate_ms)}};
    if (summary.draft_tokens > 0)
        speeds.update({{"draft_n", summary.draft_tokens}, {"draft_n_accepted", summary.accepted_tokens}});
    return speeds;
}

Json timings_json(const scheduler::RequestSummary& summary, TokenSpan prompt,
                  const model::Vocabulary& vocabulary) {
    Json timings = speeds_json(summary);
    timings["cache"] = cache_json(summary, prompt, vocabulary);
    return timings;
}

Json logprobs_json(std::span<const scheduler::OutputToken> tokens, const model::Vocabulary& vocabulary,
                   JsonWriter& writer) {
    return writer.array(tokens.size(), [tokens, &vocabulary, &writer](size_t index) {
        const scheduler::OutputToken& piece = tokens[index];
        Json step = candidate_json(piece.chosen, vocabulary);
        step[piece.chosen.probability ? "top_probs" : "top_logprobs"] = writer.array(
            piece.top.size(),
            [&piece, &vocabulary](size_t rank) { return candidate_json(piece.top[rank], vocabulary); });
        return step;
    });
}

std::string shown_text(const scheduler::TokenLogprob& candidate, const model::Vocabulary& vocabulary) {
    std::string piece = vocabulary.piece(candidate.token, /*special=*/false);
    piece.resize(piece.size() - utf8::unfinished_tail(piece));
    return piece;
}

float shown_logprob(const scheduler::TokenLogprob& candidate) {
    return std::max(candidate.logprob, std::numeric_limits<float>::lowest());
}

void add_relaxed_keywords(Json& reply, const app::GenerationRequest& generation) {
    for (const auto& [keyword, at, tool] : generation.relaxed()) {
        Json& entry = reply["relaxed_keywords"].emplace_back(Json{{"keyword", keyword}, {"at", at}});
        if (!tool.empty()) entry["tool"] = tool;
    }
}

Json settings_json(const scheduler::Request& request, bool stream, TokenSpan end_tokens, JsonWriter& writer) {
    const int64_t limit = request.max_tokens ? static_cast<int64_t>(*request.max_tokens) : -1;
    Json settings = sampling_json(request.sampling, end_tokens, writer);
    settings.update({{"stop", request.stop},
                     {"max_tokens", limit},
                     {"n_predict", limit},
                     {"stream", stream},
                     {"lora", scales_json(request.lora)},
                     {"n_probs", request.top_logprobs.value_or(0)},
                     {"post_sampling_probs", request.post_sampling_probs}});
    settings.update(speculation_json(request.speculation));
    return settings;
}

Json bytes_json(std::string_view text) {
    return std::vector<uint8_t>(text.begin(), text.end());
}

}  // namespace reprise::server
