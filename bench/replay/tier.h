#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "cache/ram/prefix_tree.h"

namespace reprise::replay {

using kv::kPageTokens;

inline kv::Snapshot snapshot_of(const Tokens& blocks) {
    kv::Snapshot snapshot{.pages = std::vector<kv::Page>(blocks.size())};
    for (const Token block : blocks) snapshot.tokens.insert(snapshot.tokens.end(), kPageTokens, block);
    return snapshot;
}

/// A prefix tree whose budget is in blocks.
class Tier {
public:
    explicit Tier(size_t capacity) : capacity_(capacity) {}

    size_t find(const kv::Snapshot& prompt) {
        return tree_.find({}, prompt.tokens, prompt.tokens.size()).held / kPageTokens;
    }

    void insert(const kv::Snapshot& prompt) {
        tree_.insert(prompt);
        tree_.trim(capacity_ * block_bytes());
    }

    [[nodiscard]] size_t blocks() const { return tree_.bytes() / block_bytes(); }

private:
    static uint64_t block_bytes() {
        static const uint64_t bytes = [] {
            cache::PrefixTree tree({}, {});
            tree.insert(snapshot_of({0}));
            return tree.bytes();
        }();
        return bytes;
    }

    size_t capacity_;
    cache::PrefixTree tree_{{}, {}};
};

}  // namespace reprise::replay
