#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace reprise::cache {

/// Why a request reused what it did.
enum class MissReason : uint8_t {
    hit,            ///< Little was computed but what is new at the prompt's end.
    never_seen,     ///< No known prompt starts like it.
    diverged,       ///< It leaves the nearest known prompt, with much still to come.
    no_checkpoint,  ///< More of it is cached, but the model cannot resume there.
    evicted,        ///< More of it was cached once.
    damaged,        ///< Stored state failed its checks.
    cache_off,
};

inline constexpr size_t kMissReasons = static_cast<size_t>(MissReason::cache_off) + 1;

std::string_view name(MissReason reason);

/// What a look-up came to. Lengths count leading tokens of the prompt, and cached <= held <= matched.
struct LookupResult {
    size_t length = 0;
    size_t cached = 0;
    size_t held = 0;     ///< Whose pages some tier has.
    size_t matched = 0;  ///< In common with the nearest known prompt.
    bool forks = false;  ///< Whether that prompt goes on differently from there.
    bool met_damage = false;
};

/// The greatest cause of work. A loss counts if it is 128 tokens or more, or no less than what was reused.
MissReason explain(const LookupResult& lookup);

}  // namespace reprise::cache
