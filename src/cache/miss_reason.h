#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace reprise::cache {

/// Why a request reused no more of the cache than it did.
enum class MissReason : uint8_t {
    hit,            ///< Little was prefilled besides the new tokens at the prompt's end.
    never_seen,     ///< No known prompt starts like it.
    diverged,       ///< It diverges from the nearest known prompt well before its own end.
    tool_order,     ///< It has the tools of a known prompt, in another order.
    no_checkpoint,  ///< More of it is cached, but the model cannot resume there.
    evicted,        ///< More of it was cached once.
    damaged,        ///< Stored state failed its checks.
    io_error,       ///< Stored state could not be read. It may well be intact.
    below_grid,     ///< It, or what it shares with a known prompt, is less than a chunk of the prefix grid.
    cache_off,
};

inline constexpr size_t kMissReasons = static_cast<size_t>(MissReason::cache_off) + 1;

inline constexpr std::string_view kToolOrderAdvice =
    "It has the tools of a known prompt in another order. Start the server with --sort-tools.";

std::string_view name(MissReason reason);

/// The outcome of a prefix cache lookup. Lengths count leading tokens of the prompt, and cached <= held <=
/// matched.
struct LookupResult {
    size_t length = 0;
    size_t cached = 0;
    size_t held = 0;     ///< Tokens whose pages are in some tier.
    size_t matched = 0;  ///< In common with the nearest known prompt.
    bool forks = false;  ///< Whether that prompt continues from there with a different token.
    bool met_damage = false;
    bool met_io_error = false;
    bool reorders_tools = false;

    size_t on_grid = SIZE_MAX;   ///< The part of `matched` that the prefix grid allows to be reused.
    bool is_below_grid = false;  ///< Whether it allows none of the prompt, whatever is cached.
};

/// The main cause of prefill work. A loss is significant if it is at least 128 tokens, or at least as long as
/// the reused prefix.
MissReason explain(const LookupResult& lookup);

}  // namespace reprise::cache
