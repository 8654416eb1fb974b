#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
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

struct Request {
    Tokens prompt;

    /// Those whose tokens are in the prompt.
    std::vector<model::ImageRef> images;

    /// Tenants never see each other's cached state.
    std::string tenant = "default";

    /// Nor do requests with different salts.
    std::string salt;

    /// The most tokens to generate; zero only reads the prompt. The context is the limit if absent.
    std::optional<size_t> max_tokens;

    sampling::SamplingParams sampling;

    /// If empty, the server's present scales.
    LoraScales lora;

    SpeculativeOptions speculation;

    /// Generation ends before the first of these in the text. Empty ones are ignored.
    std::vector<std::string> stop;

    /// If present, each token comes with its probability and this many of the likeliest.
    std::optional<size_t> top_logprobs;

    /// Whether those are the chances that the samplers left, in place of the model's logprobs.
    bool post_sampling_probs = false;

    /// Generation ends at the first new line that has fewer spaces and tabs than this before it.
    size_t min_indent = 0;

    /// Generation ends with the first line that ends this long after its first token.
    std::optional<std::chrono::milliseconds> time_limit;

    /// Control tokens that appear in the answer, and their texts. Others add nothing to it.
    std::map<Token, std::string> preserved_tokens;

    /// If false, the cache is neither read nor written.
    bool use_cache = true;

    /// The slot to wait for. If absent, the lowest idle one.
    std::optional<size_t> slot;

    /// Whether no client asked for it, so that its slot goes on showing what one last did.
    bool is_background = false;

    /// If present, a full context does not end the answer: half of the tokens after this many are dropped,
    /// and the rest is read again.
    std::optional<size_t> shift_after;

    /// Where the messages of a conversation start, rising; the last is the answer's. Later turns tend to
    /// part there, so models that need checkpoints get them.
    std::vector<size_t> message_starts;

    /// Texts that will be asked about again, and how far into the prompt each reaches. The state of a stored
    /// document, which has an id, is evicted last.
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

/// Sent when the cache has been searched, and after each batch of the prompt.
struct PrefillProgress {
    size_t total = 0;
    size_t cached = 0;
    size_t done = 0;  ///< Cached tokens included.
    size_t slot = 0;
    cache::MissReason reason = cache::MissReason::cache_off;
};

struct TokenLogprob {
    Token token = 0;
    float logprob = 0;            ///< Of the model's own distribution, before any sampler.
    std::optional<float> chance;  ///< Of being drawn. It stands in for the logprob if the request asked.
};

/// One generated token, the one that ends generation included.
struct OutputToken {
    TokenLogprob chosen;            ///< The logprob is set only if the request asked.
    std::vector<TokenLogprob> top;  ///< Likeliest first.

    /// Valid UTF-8 that has become certain. It lags the tokens while a character or a stop string is
    /// unfinished; the pieces of a job join to its whole text.
    std::string text;
};

enum class FinishReason : uint8_t {
    end_token,
    stop_string,
    token_limit,
    context_full,
    indentation,
    time_limit,
    dead_end,  ///< The grammar and the bans left no way on, so the text is not what was asked for.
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
    size_t accepted_tokens = 0;  ///< Of those that were guessed.
    CacheTier source = CacheTier::none;
    cache::MissReason reason = cache::MissReason::cache_off;
    size_t matched_tokens = 0;  ///< In common with the nearest known prompt.
    bool forks = false;         ///< Whether both go on from there, differently.
    Tokens onward;              ///< If so, a few tokens of how the known one does.
    bool resumed_from_pin = false;
    std::optional<size_t> pin_at;  ///< Where it made a pin.
    double restore_ms = 0;
    double prompt_ms = 0;    ///< From leaving the queue to the prompt's end, restoring included.
    double generate_ms = 0;  ///< From there to the last token.
};

/// A job sends PrefillProgress, then Pieces, and ends with a RequestSummary or, at any point, an Error.
using Event = std::variant<PrefillProgress, OutputToken, RequestSummary, Error>;

}  // namespace reprise::scheduler
