#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "base/document_span.h"
#include "base/error.h"
#include "base/key.h"
#include "base/token.h"
#include "cache/cache_tier.h"
#include "cache/miss_reason.h"
#include "model/vision/image.h"
#include "sampling/params.h"
#include "scheduler/speculative/options.h"

namespace reprise::scheduler {

/// A Request::shift_after that keeps the prompt, however long it is.
inline constexpr size_t kWholePrompt = SIZE_MAX;

/// The scales of LoRA adapters, by id. Those left out are at zero.
using LoraScales = std::map<size_t, float>;

/// Takes the next piece of an answer's text, and returns the stop string that ends the answer there, if any.
using StopFinder = std::function<std::optional<std::string>(std::string_view text, bool is_last)>;

struct Request {
    Tokens prompt;

    /// The images whose tokens are in the prompt.
    std::vector<model::ImageRef> images;

    /// Tenants never see each other's cached state.
    std::string tenant = "default";

    /// Requests with different salts do not share cached state either.
    std::string salt;

    /// The most tokens to generate; zero means prefill only. If absent, the context is the limit.
    std::optional<size_t> max_tokens;

    sampling::SamplingParams sampling;

    /// If empty, the tenant's current scales apply.
    LoraScales lora;

    SpeculativeOptions speculation;

    /// Generation ends before the first of these in the text. Empty ones are ignored.
    std::vector<std::string> stop;

    /// If set, its result decides where `stop` counts. The text is then sent whole, for the receiver to cut.
    std::function<StopFinder()> make_stop_finder;

    /// If present, each token comes with its probability and this many of the likeliest.
    std::optional<size_t> top_logprobs;

    /// Whether to report probabilities after the sampler chain, instead of the model's logprobs.
    bool post_sampling_probs = false;

    /// Generation ends at the first line that is indented by fewer spaces and tabs than this.
    size_t min_indent = 0;

    /// Generation ends with the first line that ends this long after its first token.
    std::optional<std::chrono::milliseconds> time_limit;

    /// Control tokens to show in the output, with their texts. Other control tokens produce no text.
    std::map<Token, std::string> preserved_tokens;

    /// If false, the cache is neither read nor written.
    bool use_cache = true;

    /// The slot to wait for. If absent, the lowest idle one.
    std::optional<size_t> slot;

    /// Whether the server made the request itself. Its slot then keeps showing the last client's tokens.
    bool is_background = false;

    /// If present, enables context shift: when the context is full, half of the tokens after this many are
    /// dropped, and the rest is prefilled again.
    std::optional<size_t> shift_after;

    /// The ascending positions at which chat messages start; the last is the generation prompt's. Later turns
    /// tend to diverge there, so models that need checkpoints get one at each.
    std::vector<size_t> message_starts;
    std::optional<size_t> loop_start;  ///< See cache::Turn.

    /// Whether an earlier prompt had the same tools in another order, which then explains a miss.
    bool reorders_tools = false;

    /// A text in the prompt that will be asked about again. The state of a stored document, which has an id,
    /// is protected from eviction.
    struct Document {
        std::string id;
        size_t end = 0;
        size_t begin = 0;

        // As in DocumentSpan. One that has neither an id nor a digest is not tracked.
        int64_t version = 0;
        std::optional<Key> digest;
        int64_t fetched_at = 0;
        bool is_private = false;
    };
    std::vector<Document> documents;
};

/// The spans of the request's documents that begin within its first `count` tokens.
std::vector<DocumentSpan> document_spans(const Request& request, size_t count);

/// The inverse of document_spans(), for one span.
Request::Document document_of(const DocumentSpan& span);

/// The prompt position at which each of the request's documents ends.
std::vector<size_t> document_ends(const Request& request);

/// Sent after the prefix cache lookup, and after each prefill batch.
struct PrefillProgress {
    size_t total = 0;
    size_t cached = 0;
    size_t done = 0;  ///< Cached tokens included.
    size_t slot = 0;
    cache::MissReason reason = cache::MissReason::cache_off;
};

struct TokenLogprob {
    Token token = 0;
    float logprob = 0;                 ///< From the model's distribution, before any sampler.
    std::optional<float> probability;  ///< After the samplers. Replaces the logprob if requested.
};

/// One generated token. The token that ends generation is sent too.
struct OutputToken {
    TokenLogprob chosen;            ///< The logprob is set only if the request asked.
    std::vector<TokenLogprob> top;  ///< Likeliest first.

    /// Valid UTF-8 that is safe to stream. It lags behind the tokens while a character or a possible stop
    /// string is incomplete. Concatenated, a request's texts are its whole output.
    std::string text;
};

enum class FinishReason : uint8_t {
    end_token,
    stop_string,
    token_limit,
    context_full,
    indentation,
    time_limit,
    dead_end,  ///< The grammar and the banned tokens allowed no token, so the text is incomplete.
};

using cache::CacheTier;

struct RequestSummary {
    FinishReason stop = FinishReason::token_limit;
    std::string stop_string;
    size_t slot = 0;
    bool was_shifted = false;
    size_t cached_tokens = 0;    ///< Of the prompt.
    size_t computed_tokens = 0;  ///< The rest of the prompt.
    size_t generated_tokens = 0;
    size_t draft_tokens = 0;
    size_t accepted_tokens = 0;  ///< Of the draft tokens.
    CacheTier source = CacheTier::none;
    cache::MissReason reason = cache::MissReason::cache_off;
    size_t matched_tokens = 0;  ///< In common with the nearest known prompt.
    bool forks = false;         ///< Whether both prompts continue from there, with different tokens.
    Tokens continuation;        ///< If so, the next few tokens of the known prompt.
    bool resumed_from_pin = false;
    std::optional<size_t> pin_at;  ///< The position of the pin that it created.
    double restore_ms = 0;
    double prompt_ms = 0;    ///< From admission to the end of prefill, including `restore_ms`.
    double generate_ms = 0;  ///< From there to the last token.
};

/// A request sends PrefillProgress events, then OutputTokens, and ends with a RequestSummary or, at any
/// point, an Error.
using Event = std::variant<PrefillProgress, OutputToken, RequestSummary, Error>;

}  // namespace reprise::scheduler
