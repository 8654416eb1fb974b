#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <map>
#include <memory>
#include <set>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "cache/checkpoint_policy.h"
#include "cache/eviction_policy.h"
#include "cache/ram/ledger.h"
#include "cache/ram/outline.h"
#include "kv/snapshot.h"

namespace reprise::cache {

struct TreeMatch {
    /// The longest prefix that can be resumed from. Its pages reach to `held`, which may be further.
    kv::Prefix prefix;
    Priority priority = Priority::interval;  ///< Of the prefix's checkpoint, before this use.

    size_t held = 0;      ///< Leading tokens in common with the nearest sequence.
    Tokens continuation;  ///< The next few tokens of that sequence, if both it and the prompt continue.
};

/// The RAM tier: a radix tree over tokens for each cache scope. Nodes hold reference-counted KV pages.
///
/// Evicting only drops references, so it can never take memory from under a running sequence.
/// One thread at a time may call.
class PrefixTree {
public:
    struct Limits {
        size_t checkpoints_on_path = 32;
        size_t pins = std::numeric_limits<size_t>::max();
    };

    PrefixTree(kv::KvSpec shape, Limits limits);
    PrefixTree(const PrefixTree&) = delete;
    PrefixTree& operator=(const PrefixTree&) = delete;
    ~PrefixTree();

    /// Finds the longest prefix of at most `limit` tokens, and marks the matched path as recently used.
    TreeMatch find(const CacheScope& scope, TokenSpan prompt, size_t limit);

    /// The length of the longest prefix of `prompt` that can be resumed from. It does not affect eviction
    /// order.
    [[nodiscard]] size_t resumable(const CacheScope& scope, TokenSpan prompt) const {
        return peek(scope, prompt).resumable;
    }

    struct Lengths {
        size_t held = 0;  ///< As in TreeMatch.
        size_t resumable = 0;
    };
    [[nodiscard]] Lengths peek(const CacheScope& scope, TokenSpan prompt) const;

    /// Adds what is new in `snapshot`, which belongs to `turn`. `is_saved` says that its checkpoints are on
    /// disk, or queued for it.
    void insert(const kv::Snapshot& snapshot, Turn turn = {}, bool is_saved = false);

    /// Drops the checkpoints of the sequence from which `prompt` diverges, if is_abandoned_answer().
    void drop_abandoned_answer(const CacheScope& scope, TokenSpan prompt);

    /// The checkpoints along `tokens`, in order.
    std::vector<kv::PrioritizedCheckpoint> checkpoints_of(const CacheScope& scope, TokenSpan tokens);

    /// Removes `tokens`, from their end back to where another sequence or a document needs them, or to
    /// `kept`. Returns how many stay.
    size_t erase(const CacheScope& scope, TokenSpan tokens, size_t kept);

    /// Tags the nodes that quote the claim's document. Returns the scopes in which anything was newly tagged.
    std::vector<CacheScope> claim(const DocumentClaim& claim);

    /// Derives claims from the nodes tagged with the invalidated document, so that its quotations in other
    /// scopes can be found too.
    [[nodiscard]] std::vector<DocumentClaim> claims_from(const Invalidation& invalidation) const;

    // These two apply to all of a tenant's scopes.
    void forget(const Invalidation& invalidation);
    void clear(const std::string& tenant);

    /// Evicts leaves until at most `budget` bytes are held beyond the pages `in_use`, in the order of
    /// eviction_policy.h. Returns the evicted checkpoints that should go to disk.
    std::vector<kv::Snapshot> trim(uint64_t budget, std::span<const kv::Page> in_use = {});

    /// Returns the checkpoints that should go to disk, each only once.
    std::vector<kv::Snapshot> take_unsaved();

    /// A line for each branch, with its tokens' range and its checkpoints. It shows no token.
    [[nodiscard]] std::string describe() const;

    /// Summarises the tenant's unsalted sequences, under every set of adapters.
    [[nodiscard]] Outline outline(const std::string& tenant) const;

    /// Pages, checkpoints and nodes.
    [[nodiscard]] uint64_t bytes() const { return held_.bytes(); }

private:
    struct Node;

    Node* last_within(const CacheScope& scope, TokenSpan tokens);
    [[nodiscard]] uint64_t bytes_of(const std::string& tenant) const;
    [[nodiscard]] std::vector<Node*> nodes_of(const std::string& tenant) const;
    void mark_path(Node& leaf, const DocumentSpan& span);
    void pass_to_twin(const Invalidation& invalidation);
    void remove_invalidated(const Invalidation& invalidation);
    void inherit(Node& node, const Invalidation& invalidation);
    Node* remove_leaf(Node& leaf);
    Node& extend(const kv::Snapshot& snapshot);
    Node& split(Node& node, size_t end);
    Node& ending_at(Node& leaf, size_t position);
    void set_page(Node& node, const kv::Page& page);
    void set_checkpoint(Node& node, kv::CheckpointRef checkpoint);
    void enforce_limits(Node& leaf);
    void evict_from(Node& leaf, std::vector<kv::Snapshot>& unsaved);
    void assign_roles(Node& top);
    Node& next_victim(uint64_t budget);
    void add_to_lru(Node& node);
    void remove_from_lru(Node& node);
    void touch(Node& node);
    uint64_t tick() { return held_.turnover() + ++uses_; }

    kv::KvSpec shape_;
    Limits limits_;
    std::map<CacheScope, std::unique_ptr<Node>> roots_;
    std::array<std::set<std::pair<uint64_t, Node*>>, kRoles.size()> leaves_;  ///< By role, then by last use.
    std::set<Node*> with_checkpoints_;
    Ledger held_;
    Ledger documents_;  ///< The nodes whose role is `document`.
    uint64_t uses_ = 0;
};

}  // namespace reprise::cache
