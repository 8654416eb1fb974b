#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/token.h"

namespace reprise::cache {

/// The most tokens in a sample, which shows how a sequence starts or continues.
inline constexpr size_t kSampleTokens = 24;

/// A run of tokens in the prefix tree, up to a fork, the end of a document or the end of a sequence.
struct Branch {
    std::optional<size_t> parent;  ///< The parent's index, which is lower than this branch's.
    size_t begin = 0;
    size_t end = 0;
    Tokens sample;                    ///< Its first tokens.
    std::set<std::string> documents;  ///< The ids of documents that end with it.
    size_t checkpoints = 0;           ///< Pins included.
    size_t pins = 0;
    bool is_truncated = false;  ///< Whether some of its children are omitted.
};

/// A summary of one tenant's prefix tree in RAM.
struct Outline {
    static constexpr size_t kMaxBranches = 256;

    std::vector<Branch> branches;  ///< Breadth first, from the root.
    uint64_t bytes = 0;
};

}  // namespace reprise::cache
