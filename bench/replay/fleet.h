#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "base/token.h"

// Simulates a fleet of servers with the real prefix tree and no model. One page stands for one block of a
// trace.
namespace reprise::replay {

inline constexpr size_t kBlockTokens = 512;
inline constexpr size_t kUnlimited = size_t{1} << 40U;

struct Request {
    double arrival_s = 0;
    size_t input_tokens = 0;
    size_t output_tokens = 0;
    Tokens blocks;  ///< An id stands for a block and all those before it.
};

struct Fleet {
    size_t servers = 1;
    bool is_sticky = false;            ///< Bounded-load hashing instead of round-robin.
    size_t local_blocks = kUnlimited;  ///< Of each server.
    size_t shared_blocks = 0;
};

/// All in blocks.
struct Totals {
    size_t requested = 0;
    size_t found = 0;
    size_t fetched = 0;
    size_t uploaded = 0;
    size_t held_locally = 0;  ///< This and the next are measured at the end.
    size_t held_shared = 0;

    [[nodiscard]] double hit_rate() const {
        return static_cast<double>(found) / static_cast<double>(requested);
    }
};

Totals simulate(std::span<const Request> trace, const Fleet& fleet);

}  // namespace reprise::replay
