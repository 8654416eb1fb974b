#pragma once

// Private to the files that implement PrefixTree.

#include <algorithm>
#include <map>
#include <memory>
#include <ranges>
#include <span>
#include <vector>

#include "cache/inheritance.h"
#include "cache/ram/prefix_tree.h"

namespace reprise::cache {

/// A run of tokens within one page. Checkpoints and both ends of a document lie on node boundaries.
struct PrefixTree::Node {
    /// A node's approximate size, including its tokens and its map entries.
    static constexpr size_t kBytes = 640;

    Node* parent = nullptr;
    size_t begin = 0;
    Tokens tokens;
    kv::Page page;  ///< Valid from the page's first token to end().
    std::map<Token, std::unique_ptr<Node>> children;
    std::vector<DocumentSpan> documents;  ///< The documents that contain its tokens.
    uint64_t used = 0;  ///< LRU time. Set on the deepest node of a use, and passed up on eviction.
    Role role = Role::conversation;  ///< Follows due_role(), by way of assign_roles().

    kv::CheckpointRef checkpoint;
    Priority priority = Priority::interval;
    uint64_t checkpoint_used = 0;
    bool is_saved = false;

    CacheScope scope;  ///< Set only on a root.

    [[nodiscard]] size_t end() const { return begin + tokens.size(); }
    [[nodiscard]] bool is_root() const { return parent == nullptr; }
    [[nodiscard]] bool needs_saving() const {
        return checkpoint && priority >= Priority::reused && !is_saved;
    }

    [[nodiscard]] Node* child(Token token) const {
        const auto found = children.find(token);
        return found == children.end() ? nullptr : found->second.get();
    }

    [[nodiscard]] bool is_part_of(const DocumentSpan& span) const {
        return std::ranges::any_of(documents, [&](const DocumentSpan& own) { return own.is_same_as(span); });
    }

    /// The role that its documents and its parent's role give it.
    [[nodiscard]] Role due_role() const {
        if (std::ranges::any_of(documents, &DocumentSpan::is_stored)) return Role::document;
        const auto is_quoted = [&](const DocumentSpan& span) {
            return span.is_stored && !is_coincidental_match(span, begin);
        };
        return parent->role == Role::follow_up || std::ranges::any_of(parent->documents, is_quoted)
                   ? Role::follow_up
                   : Role::conversation;
    }

    /// Whether it holds the document's last cached tokens.
    [[nodiscard]] bool ends(const DocumentSpan& span) const {
        return std::ranges::none_of(children | std::views::values,
                                    [&](const auto& next) { return next->is_part_of(span); });
    }

    /// This node and all below it, each before its children.
    std::vector<Node*> subtree() {
        std::vector<Node*> nodes{this};
        for (size_t i = 0; i < nodes.size(); ++i) {
            for (const auto& [token, next] : nodes[i]->children) nodes.push_back(next.get());
        }
        return nodes;
    }

    /// A few tokens from position `from` on, following each node's first child.
    [[nodiscard]] Tokens sample(size_t from) const {
        Tokens result(std::from_range, TokenSpan(tokens).subspan(from - begin));
        for (const Node* node = this; result.size() < kSampleTokens && !node->children.empty();) {
            node = node->children.begin()->second.get();
            result.append_range(node->tokens);
        }
        result.resize(std::min(result.size(), kSampleTokens));
        return result;
    }

    /// Describes the branch that starts here, and returns its last node.
    const Node& trace(Branch& branch) const {
        for (const Node* node = this;; node = node->children.begin()->second.get()) {
            branch.checkpoints += node->checkpoint ? 1 : 0;
            branch.pins += node->priority == Priority::pin ? 1 : 0;
            for (const DocumentSpan& span : node->documents) {
                if (!span.id.empty() && node->ends(span)) branch.documents.insert(span.id);
            }
            if (node->children.size() == 1 && branch.documents.empty()) continue;
            branch.begin = begin;
            branch.end = node->end();
            branch.sample = sample(begin);
            branch.sample.resize(std::min(branch.sample.size(), branch.end - begin));
            return *node;
        }
    }

    /// This node and its ancestors that have checkpoints, in token order. The walk up stops where `predicate`
    /// fails.
    template <class Predicate>
    std::vector<Node*> checkpoints_above(const Predicate& predicate) {
        std::vector<Node*> found;
        for (Node* node = this; !node->is_root() && predicate(*node); node = node->parent) {
            if (node->checkpoint) found.push_back(node);
        }
        std::ranges::reverse(found);
        return found;
    }

    static Node& least_useful_of(std::span<Node* const> path) {
        std::vector<CheckpointSite> sites;
        sites.reserve(path.size());
        for (const Node* node : path) sites.push_back({.position = node->end(), .priority = node->priority});
        return *path[least_useful(sites)];
    }

    [[nodiscard]] Tokens tokens_from_root() const {
        Tokens result(end());
        for (const Node* node = this; !node->is_root(); node = node->parent)
            std::ranges::copy(node->tokens, &result[node->begin]);
        return result;
    }

    /// Returns the state up to here with this node's checkpoint, and marks that as saved.
    kv::Snapshot take_snapshot() {
        is_saved = true;
        kv::Snapshot result{.tokens = tokens_from_root(),
                            .pages = std::vector<kv::Page>(divide_up(end(), kv::kPageTokens)),
                            .checkpoints = {{checkpoint, priority}}};
        const Node* node = this;
        for (; !node->is_root(); node = node->parent) {
            if (kv::Page& slot = result.pages[node->begin / kv::kPageTokens]; !slot) slot = node->page;
            for (const DocumentSpan& span : node->documents) {
                if (span.begin == node->begin) result.documents.push_back(span);
            }
        }
        result.scope = node->scope;
        return result;
    }
};

}  // namespace reprise::cache
