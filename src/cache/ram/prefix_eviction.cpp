// The part of PrefixTree that counts what it holds, and evicts.

#include <algorithm>
#include <ranges>
#include <utility>

#include "cache/ram/prefix_node.h"
#include "cache/ram/prefix_tree.h"

namespace reprise::cache {

std::vector<kv::Snapshot> PrefixTree::trim(uint64_t budget, std::span<const kv::Page> in_use) {
    std::vector<kv::Snapshot> unsaved;
    if (bytes() <= budget) return unsaved;
    const Ledger::Exemption running(held_, in_use);
    const Ledger::Exemption running_documents(documents_, in_use);
    while (bytes() > budget) evict_from(next_victim(budget), unsaved);
    return unsaved;
}

PrefixTree::Node& PrefixTree::next_victim(uint64_t budget) {
    OldestLeaves oldest;
    for (const auto& [role, leaves] : std::views::zip(kRoles, leaves_)) {
        if (!leaves.empty()) oldest.add(role, leaves.begin()->first);
    }
    const TierUsage usage{.budget = budget, .held = bytes(), .documents = documents_.bytes()};
    // A tree that holds any bytes has a leaf.
    const Role role = role_to_evict(oldest, usage).value_or(Role::conversation);
    return *leaves_.at(std::to_underlying(role)).begin()->second;
}

void PrefixTree::evict_from(Node& leaf, std::vector<kv::Snapshot>& unsaved) {
    // Evict a conversation's old checkpoints before its last tokens, which hold the most useful one.
    if (!with_checkpoints_.empty()) {
        const auto own = leaf.checkpoints_above([](const Node& node) { return node.children.size() <= 1; });
        if (own.size() > 1 && Node::least_useful_of(own).priority < Priority::reused) {
            set_checkpoint(Node::least_useful_of(own), nullptr);
            return;
        }
    }
    if (leaf.needs_saving()) unsaved.push_back(leaf.take_snapshot());
    remove_leaf(leaf);
}

/// Returns its parent, unless that is a root.
PrefixTree::Node* PrefixTree::remove_leaf(Node& leaf) {
    set_checkpoint(leaf, nullptr);
    set_page(leaf, nullptr);
    remove_from_lru(leaf);
    held_.remove(Node::kBytes);
    if (leaf.role == Role::document) documents_.remove(Node::kBytes);
    Node& parent = *leaf.parent;
    parent.used = std::max(parent.used, leaf.used);
    parent.children.erase(parent.children.find(leaf.tokens[0]));
    add_to_lru(parent);
    if (!parent.is_root()) return &parent;
    if (parent.children.empty()) roots_.erase(roots_.find(parent.scope));
    return nullptr;
}

/// Brings the roles of `top` and all below it up to date with their documents.
void PrefixTree::assign_roles(Node& top) {
    for (Node* node : top.subtree()) {
        if (node->is_root()) continue;
        const Role role = node->due_role();
        if (role == node->role) continue;
        if (node->role == Role::document) {
            documents_.remove(Node::kBytes);
            documents_.remove(node->page);
            documents_.remove(node->checkpoint);
        } else if (role == Role::document) {
            documents_.add(Node::kBytes);
            documents_.add(node->page, shape_.full);
            documents_.add(node->checkpoint, shape_);
        }
        remove_from_lru(*node);
        node->role = role;
        add_to_lru(*node);
    }
}

void PrefixTree::set_page(Node& node, const kv::Page& page) {
    const auto replace_in = [&](Ledger& ledger) {
        ledger.add(page, shape_.full);
        ledger.remove(node.page);
    };
    replace_in(held_);
    if (node.role == Role::document) replace_in(documents_);
    node.page = page;
}

void PrefixTree::set_checkpoint(Node& node, kv::CheckpointRef checkpoint) {
    const auto replace_in = [&](Ledger& ledger) {
        ledger.add(checkpoint, shape_);
        ledger.remove(node.checkpoint);
    };
    replace_in(held_);
    if (node.role == Role::document) replace_in(documents_);
    node.checkpoint = std::move(checkpoint);
    node.priority = Priority::interval;
    node.is_saved = false;
    if (node.checkpoint) {
        with_checkpoints_.insert(&node);
    } else {
        with_checkpoints_.erase(&node);
    }
}

// A node must be taken out of `leaves_` while its role or its last use changes.
void PrefixTree::add_to_lru(Node& node) {
    if (!node.is_root() && node.children.empty())
        leaves_.at(std::to_underlying(node.role)).emplace(node.used, &node);
}

void PrefixTree::remove_from_lru(Node& node) {
    leaves_.at(std::to_underlying(node.role)).erase({node.used, &node});
}

void PrefixTree::touch(Node& node) {
    remove_from_lru(node);
    node.used = tick();
    add_to_lru(node);
}

}  // namespace reprise::cache
