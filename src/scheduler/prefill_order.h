#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <string_view>

namespace reprise::scheduler {

/// Chooses whose prompt is prefilled next.
///
/// Tenants get equal numbers of tokens, by fair queuing. Within a tenant, the shortest remaining prefill goes
/// first, but the oldest is guaranteed a quarter of the tokens. Shares are paid in whole turns and charged by
/// what a turn really took, so they also hold for chunks that cannot be split.
class PrefillOrder {
public:
    struct Prefill {
        std::string_view tenant;
        size_t remaining = 0;  ///< The tokens to compute until a request gets its first token from it.
    };

    /// The index of the next to run. `ready` has at least one, oldest first. `budget` is the tokens that it
    /// will be offered.
    size_t next(std::span<const Prefill> ready, size_t budget);

    /// Records that one of the prefills last given to next() ran for `tokens`.
    void charge(std::span<const Prefill> ready, size_t index, size_t tokens);

private:
    struct Account {
        uint64_t served = 0;
        size_t overtaken = 0;   ///< Tokens of younger prefills that the oldest has yet to get its share for.
        size_t last_chunk = 0;  ///< Of the oldest.
    };

    void keep_accounts_of(std::span<const Prefill> ready);

    std::map<std::string, Account, std::less<>> accounts_;  ///< By tenant.
};

}  // namespace reprise::scheduler
