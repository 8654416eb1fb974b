#include "cache/ram/prefix_tree.h"

#include <algorithm>
#include <cassert>
#include <functional>
#include <ranges>
#include <utility>

#include "cache/inheritance.h"
#include "cache/ram/prefix_node.h"

namespace reprise::cache {

using kv::kPageTokens;
using kv::Page;
using kv::Snapshot;

PrefixTree::PrefixTree(kv::KvSpec shape, Limits limits) : shape_(std::move(shape)), limits_(limits) {}

PrefixTree::~PrefixTree() = default;

TreeMatch PrefixTree::find(const CacheScope& scope, TokenSpan prompt, size_t limit) {
    TreeMatch match;
    const auto root = roots_.find(scope);
    if (root == roots_.end()) return match;
    Node* node = root->second.get();
    Node* resume = nullptr;
    while (match.held == node->end() && match.held < prompt.size()) {
        Node* next = node->child(prompt[match.held]);
        if (next == nullptr) break;
        node = next;
        const size_t common = common_prefix(node->tokens, prompt.subspan(match.held));
        match.held += common;
        match.prefix.pages.resize(node->begin / kPageTokens);
        match.prefix.pages.push_back(node->page);
        if (node->checkpoint && node->end() <= std::min(match.held, limit)) resume = node;
    }
    if (match.held < prompt.size()) match.continuation = node->sample(match.held);
    if (!shape_.needs_checkpoints()) match.prefix.length = std::min(match.held, limit);
    if (resume != nullptr) {
        match.prefix.length = resume->end();
        match.prefix.checkpoint = resume->checkpoint;
        match.priority = std::exchange(resume->priority, std::max(resume->priority, Priority::reused));
        resume->checkpoint_used = tick();
    }
    touch(*node);
    return match;
}

void PrefixTree::insert(const Snapshot& snapshot, Turn turn, bool is_saved) {
    if (snapshot.tokens.empty()) return;
    Node& leaf = extend(snapshot);
    touch(leaf);
    for (const DocumentSpan& span : snapshot.documents) mark_path(leaf, span);
    if (snapshot.checkpoints.empty()) return;

    for (Node* node : leaf.checkpoints_above([](const Node&) { return true; }))
        node->priority = priority_after(turn, {.position = node->end(), .priority = node->priority});
    for (const auto& [checkpoint, priority] : snapshot.checkpoints) {
        Node& node = ending_at(leaf, checkpoint->position);
        if (!node.checkpoint) set_checkpoint(node, checkpoint);
        node.priority = std::max(node.priority, priority);
        node.is_saved |= is_saved;
        node.checkpoint_used = tick();
    }
    enforce_limits(leaf);
}

/// Returns the node that ends with the snapshot's last token.
PrefixTree::Node& PrefixTree::extend(const Snapshot& snapshot) {
    std::unique_ptr<Node>& root = roots_[snapshot.scope];
    if (!root) root = std::make_unique<Node>(Node{.scope = snapshot.scope});
    Node* node = root.get();
    while (node->end() < snapshot.tokens.size()) {
        const size_t at = node->end();
        const TokenSpan rest = TokenSpan(snapshot.tokens).subspan(at);
        if (Node* next = node->child(rest[0])) {
            node = &split(*next, at + common_prefix(next->tokens, rest));
            continue;
        }
        const TokenSpan tokens = rest.first(std::min(rest.size(), kPageTokens - at % kPageTokens));
        remove_from_lru(*node);
        node =
            node->children.emplace(rest[0], std::make_unique<Node>(node, at, Tokens(std::from_range, tokens)))
                .first->second.get();
        node->role = node->due_role();
        add_to_lru(*node);
        held_.add(Node::kBytes);
        // The new page also holds the earlier tokens, so it replaces their shorter copy.
        for (Node* same = node; !same->is_root() && same->begin / kPageTokens == at / kPageTokens;
             same = same->parent) {
            set_page(*same, snapshot.pages[at / kPageTokens]);
        }
    }
    return *node;
}

/// Returns the part of `node` that ends at `end`. The rest stays in `node`.
PrefixTree::Node& PrefixTree::split(Node& node, size_t end) {
    if (end == node.end()) return node;
    const auto cut = node.tokens.begin() + static_cast<ptrdiff_t>(end - node.begin);
    std::unique_ptr<Node>& slot = node.parent->children.at(node.tokens[0]);
    auto lower = std::exchange(
        slot, std::make_unique<Node>(node.parent, node.begin, Tokens(node.tokens.begin(), cut)));
    slot->role = node.role;
    held_.add(Node::kBytes);
    if (node.role == Role::document) documents_.add(Node::kBytes);
    set_page(*slot, node.page);
    slot->documents = node.documents;
    node.tokens.erase(node.tokens.begin(), cut);
    node.begin = end;
    node.parent = slot.get();
    slot->children.emplace(node.tokens[0], std::move(lower));
    return *slot;
}

PrefixTree::Node& PrefixTree::ending_at(Node& leaf, size_t position) {
    assert(position > 0 && position <= leaf.end());
    Node* node = &leaf;
    while (node->begin >= position) node = node->parent;
    return split(*node, position);
}

void PrefixTree::enforce_limits(Node& leaf) {
    std::vector<Node*> path = leaf.checkpoints_above([](const Node&) { return true; });
    while (path.size() > limits_.checkpoints_on_path) {
        Node& victim = Node::least_useful_of(path);
        set_checkpoint(victim, nullptr);
        std::erase(path, &victim);
    }
    std::vector<Node*> pins;
    std::ranges::copy_if(with_checkpoints_, std::back_inserter(pins),
                         [](const Node* node) { return node->priority == Priority::pin; });
    if (pins.size() <= limits_.pins) return;
    std::ranges::sort(pins, std::greater(), &Node::checkpoint_used);
    for (Node* stale : std::span(pins).subspan(limits_.pins)) set_checkpoint(*stale, nullptr);
}

/// Marks the tokens of `span` on the way to `leaf`.
void PrefixTree::mark_path(Node& leaf, const DocumentSpan& span) {
    if (span.begin >= std::min(span.end, leaf.end())) return;
    if (span.begin > 0) ending_at(leaf, span.begin);
    Node* node = &ending_at(leaf, std::min(span.end, leaf.end()));
    Node* first = nullptr;
    for (; node->end() > span.begin && !node->is_part_of(span); node = node->parent) {
        node->documents.push_back(span);
        first = node;
    }
    if (first != nullptr && span.is_stored) assign_roles(*first);
}

std::vector<CacheScope> PrefixTree::claim(const DocumentClaim& claim) {
    std::vector<CacheScope> marked;
    for (const auto& [scope, root] : roots_) {
        if (scope.tenant != claim.tenant) continue;
        Node* node = root.get();
        size_t held = 0;
        while (held == node->end() && held < claim.tokens.size()) {
            Node* next = node->child(claim.tokens[held]);
            if (next == nullptr) break;
            node = next;
            held += common_prefix(node->tokens, TokenSpan(claim.tokens).subspan(held));
        }
        if (held <= claim.span.coincidence_end() || node->is_part_of(claim.span)) continue;
        mark_path(split(*node, held), claim.span);
        marked.push_back(scope);
    }
    return marked;
}

std::vector<DocumentClaim> PrefixTree::claims_from(const Invalidation& invalidation) const {
    std::vector<DocumentClaim> claims;
    for (const Node* node : nodes_of(invalidation.tenant)) {
        for (const DocumentSpan& span : node->documents) {
            if (!invalidation.covers(span) || !node->ends(span) || node->end() <= span.coincidence_end())
                continue;
            Tokens tokens = node->tokens_from_root();
            if (!std::ranges::contains(claims, tokens, &DocumentClaim::tokens))
                claims.push_back({.tenant = invalidation.tenant, .tokens = std::move(tokens), .span = span});
        }
    }
    return claims;
}

std::vector<PrefixTree::Node*> PrefixTree::nodes_of(const std::string& tenant) const {
    std::vector<Node*> nodes;
    for (const auto& [scope, root] : roots_) {
        if (scope.tenant == tenant) nodes.append_range(root->subtree() | std::views::drop(1));
    }
    return nodes;
}

void PrefixTree::pass_to_twin(const Invalidation& invalidation) {
    for (Node* node : nodes_of(invalidation.tenant)) {
        for (const DocumentSpan& span : std::exchange(node->documents, {})) {
            DocumentSpan kept = invalidation.covers(span) ? heir_of(invalidation, span) : span;
            if (!node->is_part_of(kept)) node->documents.push_back(std::move(kept));
        }
    }
}

void PrefixTree::forget(const Invalidation& invalidation) {
    if (invalidation.twin) {
        pass_to_twin(invalidation);
    } else {
        remove_invalidated(invalidation);
    }
    for (const auto& [scope, root] : roots_) {
        if (scope.tenant == invalidation.tenant) assign_roles(*root);
    }
}

void PrefixTree::remove_invalidated(const Invalidation& invalidation) {
    const auto is_invalidated = [&](const DocumentSpan& span) { return invalidation.covers(span); };
    const auto invalidated_nodes = [&] {
        std::vector<Node*> nodes = nodes_of(invalidation.tenant);
        std::erase_if(
            nodes, [&](const Node* node) { return std::ranges::none_of(node->documents, is_invalidated); });
        return nodes;
    };
    for (Node* node : invalidated_nodes()) inherit(*node, invalidation);
    for (Node* node : invalidated_nodes() | std::views::reverse) {
        const DocumentSpan span = *std::ranges::find_if(node->documents, is_invalidated);
        std::erase_if(node->documents, is_invalidated);
        const auto needs_it = [&](const DocumentSpan& other) {
            return is_kept_for(invalidation, span, other);
        };
        const bool leads_elsewhere = is_coincidental_match(span, node->end()) && !node->children.empty();
        if (leads_elsewhere || std::ranges::any_of(node->documents, needs_it)) continue;
        for (Node* gone : node->subtree() | std::views::reverse) remove_leaf(*gone);
    }
}

/// Marks for the new version what it has in common with the old, given that the nodes above are done.
void PrefixTree::inherit(Node& node, const Invalidation& invalidation) {
    for (const DocumentSpan& span : std::vector(node.documents)) {
        if (!invalidation.covers(span)) continue;
        const std::optional<InheritedPart> part =
            inherited_part(invalidation, span, node.begin, node.tokens,
                           [&](const DocumentSpan& heir) { return node.parent->is_part_of(heir); });
        if (!part || node.is_part_of(part->heir)) continue;
        split(node, part->end).documents.push_back(part->heir);
        return;
    }
}

void PrefixTree::clear(const std::string& tenant) {
    for (Node* node : nodes_of(tenant) | std::views::reverse) remove_leaf(*node);
}

PrefixTree::Lengths PrefixTree::peek(const CacheScope& scope, TokenSpan prompt) const {
    const auto root = roots_.find(scope);
    size_t held = 0;
    size_t checkpointed = 0;
    for (const Node* node = root == roots_.end() ? nullptr : root->second.get(); node != nullptr;) {
        held += common_prefix(node->tokens, prompt.subspan(held));
        if (held < node->end()) break;
        if (node->checkpoint) checkpointed = held;
        node = held < prompt.size() ? node->child(prompt[held]) : nullptr;
    }
    return {.held = held, .resumable = shape_.needs_checkpoints() ? checkpointed : held};
}

/// The deepest node that lies wholly within `tokens`, if there is one.
PrefixTree::Node* PrefixTree::last_within(const CacheScope& scope, TokenSpan tokens) {
    const auto root = roots_.find(scope);
    if (root == roots_.end()) return nullptr;
    Node* node = root->second.get();
    while (node->end() < tokens.size()) {
        Node* next = node->child(tokens[node->end()]);
        if (next == nullptr || common_prefix(next->tokens, tokens.subspan(node->end())) < next->tokens.size())
            break;
        node = next;
    }
    return node->is_root() ? nullptr : node;
}

std::vector<kv::PrioritizedCheckpoint> PrefixTree::checkpoints_of(const CacheScope& scope, TokenSpan tokens) {
    std::vector<kv::PrioritizedCheckpoint> found;
    if (Node* last = last_within(scope, tokens)) {
        for (const Node* node : last->checkpoints_above([](const Node&) { return true; }))
            found.push_back({node->checkpoint, node->priority});
    }
    return found;
}

void PrefixTree::drop_abandoned_answer(const CacheScope& scope, TokenSpan prompt) {
    Node* last = last_within(scope, prompt);
    if (last == nullptr || last->end() == prompt.size()) return;
    Node* partly_matched = last->child(prompt[last->end()]);
    Node& fork = partly_matched != nullptr ? *partly_matched : *last;
    if (partly_matched != nullptr &&
        common_prefix(fork.tokens, prompt.subspan(fork.begin)) + fork.begin == prompt.size())
        return;
    std::vector<Node*> beyond = fork.subtree();
    std::erase_if(beyond, [&](const Node* node) { return node == last || !node->checkpoint; });
    if (!is_abandoned_answer(std::ranges::to<std::vector>(beyond | std::views::transform(&Node::priority))))
        return;
    for (Node* node : beyond) set_checkpoint(*node, nullptr);
}

size_t PrefixTree::erase(const CacheScope& scope, TokenSpan tokens, size_t kept) {
    Node* node = last_within(scope, tokens);
    if (node != nullptr && kept > 0 && kept < node->end()) ending_at(*node, kept);
    while (node != nullptr && node->children.empty() && node->role != Role::document && node->begin >= kept)
        node = remove_leaf(*node);
    return node == nullptr ? 0 : node->end();
}

std::vector<Snapshot> PrefixTree::take_unsaved() {
    std::vector<Node*> nodes;
    std::ranges::copy_if(with_checkpoints_, std::back_inserter(nodes), &Node::needs_saving);
    std::ranges::sort(nodes, {}, &Node::checkpoint_used);  // So that the disk's LRU order matches.
    std::vector<Snapshot> unsaved;
    unsaved.reserve(nodes.size());
    for (Node* node : nodes) unsaved.push_back(node->take_snapshot());
    return unsaved;
}

}  // namespace reprise::cache
