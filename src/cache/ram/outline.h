#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/token.h"

namespace reprise::cache {

/// The most tokens that are given to show how a sequence starts, or goes on.
inline constexpr size_t kSampleTokens = 24;

/// Tokens that lead to a fork, to the end of a document, or to the end of a sequence.
struct Branch {
    std::optional<size_t> parent;  ///< Its index, which is less than this one's.
    size_t begin = 0;
    size_t end = 0;
    Tokens sample;                    ///< Its first tokens.
    std::set<std::string> documents;  ///< That end where it does.
    size_t checkpoints = 0;           ///< Pins included.
    size_t pins = 0;
    bool is_truncated = false;  ///< Whether children of it are left out.
};

/// What one tenant has in RAM.
struct Outline {
    static constexpr size_t kMaxBranches = 256;

    std::vector<Branch> branches;  ///< Those nearest the root.
    uint64_t bytes = 0;
};

}  // namespace reprise::cache
