#include "cache/prefix_tree.h"

#include <algorithm>
#include <cassert>
#include <deque>
#include <format>
#include <functional>
#include <ranges>
#include <unordered_set>
#include <utility>

namespace reprise::cache {

using pages::kPageTokens;
using pages::Page;
using pages::Snapshot;

/// Some tokens of one page. Checkpoints lie where nodes end, and so do both ends of a document.
struct PrefixTree::Node {
    Node* parent = nullptr;
    size_t begin = 0;
    Tokens tokens;
    Page page;  ///< Valid from the page's first token to end().
    std::map<Token, std::unique_ptr<Node>> children;
    std::vector<DocumentSpan> documents;  ///< Of which its tokens are a part.
    uint64_t used = 0;  ///< Set on the deepest node that a use reached; a parent inherits it on eviction.

    pages::CheckpointRef checkpoint;
    Rank rank = Rank::interval;
    uint64_t checkpoint_used = 0;
    bool is_saved = false;

    Scope scope;  ///< Of a root.

    [[nodiscard]] size_t end() const { return begin + tokens.size(); }
    [[nodiscard]] bool is_root() const { return parent == nullptr; }
    [[nodiscard]] bool needs_saving() const { return checkpoint && rank >= Rank::reused && !is_saved; }

    [[nodiscard]] Node* child(Token token) const {
        const auto found = children.find(token);
        return found == children.end() ? nullptr : found->second.get();
    }

    [[nodiscard]] bool is_part_of(const DocumentSpan& span) const {
        return std::ranges::any_of(documents, [&](const DocumentSpan& own) {
            return own.name == span.name && own.version == span.version && own.begin == span.begin;
        });
    }

    /// Whether it has the last tokens that the tree has of a document.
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

    /// A few tokens from token `from` on, by way of each first child.
    [[nodiscard]] Tokens sample(size_t from) const {
        Tokens made(std::from_range, TokenSpan(tokens).subspan(from - begin));
        for (const Node* node = this; made.size() < kSampleTokens && !node->children.empty();) {
            node = node->children.begin()->second.get();
            made.append_range(node->tokens);
        }
        made.resize(std::min(made.size(), kSampleTokens));
        return made;
    }

    /// Describes the branch that starts here, and returns its last node.
    const Node& trace(Branch& branch) const {
        for (const Node* node = this;; node = node->children.begin()->second.get()) {
            branch.checkpoints += node->checkpoint ? 1 : 0;
            branch.pins += node->rank == Rank::pin ? 1 : 0;
            for (const DocumentSpan& span : node->documents) {
                if (node->ends(span)) branch.documents.insert(span.id);
            }
            if (node->children.size() == 1 && branch.documents.empty()) continue;
            branch.begin = begin;
            branch.end = node->end();
            branch.sample = sample(begin);
            branch.sample.resize(std::min(branch.sample.size(), branch.end - begin));
            return *node;
        }
    }

    /// The nodes from here up that have checkpoints, first to last, for as long as `goes_on(node)`.
    template <class Predicate>
    std::vector<Node*> checkpoints_above(const Predicate& goes_on) {
        std::vector<Node*> found;
        for (Node* node = this; !node->is_root() && goes_on(*node); node = node->parent) {
            if (node->checkpoint) found.push_back(node);
        }
        std::ranges::reverse(found);
        return found;
    }

    static Node& least_useful_of(std::span<Node* const> path) {
        std::vector<Mark> marks;
        marks.reserve(path.size());
        for (const Node* node : path) marks.push_back({.position = node->end(), .rank = node->rank});
        return *path[least_useful(marks)];
    }

    /// The state up to here, with this node's checkpoint, which then counts as saved.
    Snapshot hand_out() {
        is_saved = true;
        Snapshot made{.tokens = Tokens(end()),
                      .pages = std::vector<Page>(divide_up(end(), kPageTokens)),
                      .checkpoints = {{checkpoint, rank}}};
        const Node* node = this;
        for (; !node->is_root(); node = node->parent) {
            std::ranges::copy(node->tokens, &made.tokens[node->begin]);
            if (Page& slot = made.pages[node->begin / kPageTokens]; !slot) slot = node->page;
            for (const DocumentSpan& span : node->documents) {
                if (span.begin == node->begin) made.documents.push_back(span);
            }
        }
        made.scope = node->scope;
        return made;
    }
};

namespace {

/// About what a node takes, with its tokens and its entries in the maps.
constexpr size_t kNodeBytes = 640;

}  // namespace

PrefixTree::PrefixTree(pages::Shape shape, Limits limits) : shape_(std::move(shape)), limits_(limits) {}

PrefixTree::~PrefixTree() = default;

Match PrefixTree::find(const Scope& scope, TokenSpan prompt, size_t limit) {
    Match match;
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
    if (match.held < prompt.size()) match.onward = node->sample(match.held);
    if (!shape_.needs_checkpoints()) match.prefix.length = std::min(match.held, limit);
    if (resume != nullptr) {
        match.prefix.length = resume->end();
        match.prefix.checkpoint = resume->checkpoint;
        match.rank = std::exchange(resume->rank, std::max(resume->rank, Rank::reused));
        resume->checkpoint_used = ++clock_;
    }
    touch(*node);
    return match;
}

void PrefixTree::insert(const Snapshot& snapshot, size_t superseded, bool is_saved) {
    if (snapshot.tokens.empty()) return;
    Node& leaf = extend(snapshot);
    touch(leaf);
    for (const DocumentSpan& span : snapshot.documents) {
        if (span.begin >= std::min(span.end, leaf.end())) continue;
        if (span.begin > 0) ending_at(leaf, span.begin);
        Node* node = &ending_at(leaf, std::min(span.end, leaf.end()));
        for (; node->end() > span.begin && !node->is_part_of(span); node = node->parent) mark(*node, span);
    }
    if (snapshot.checkpoints.empty()) return;

    for (Node* node : leaf.checkpoints_above([](const Node&) { return true; })) {
        if (node->rank == Rank::newest && node->end() < superseded) node->rank = Rank::boundary;
    }
    for (const auto& [checkpoint, rank] : snapshot.checkpoints) {
        Node& node = ending_at(leaf, checkpoint->position);
        if (!node.checkpoint) set_checkpoint(node, checkpoint);
        node.rank = std::max(node.rank, rank);
        node.is_saved |= is_saved;
        node.checkpoint_used = ++clock_;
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
        unlist(*node);
        node =
            node->children.emplace(rest[0], std::make_unique<Node>(node, at, Tokens(std::from_range, tokens)))
                .first->second.get();
        list(*node);
        bytes_ += kNodeBytes;
        // The new page also holds the tokens before, so a shorter copy of them can go.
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
    bytes_ += kNodeBytes;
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
                         [](const Node* node) { return node->rank == Rank::pin; });
    if (pins.size() <= limits_.pins) return;
    std::ranges::sort(pins, std::greater(), &Node::checkpoint_used);
    for (Node* stale : std::span(pins).subspan(limits_.pins)) set_checkpoint(*stale, nullptr);
}

void PrefixTree::mark(Node& node, const DocumentSpan& span) {
    unlist(node);
    node.documents.push_back(span);
    list(node);
}

std::vector<PrefixTree::Node*> PrefixTree::nodes_of(const std::string& tenant) const {
    std::vector<Node*> nodes;
    for (const auto& [scope, root] : roots_) {
        if (scope.tenant == tenant) nodes.append_range(root->subtree() | std::views::drop(1));
    }
    return nodes;
}

void PrefixTree::forget(const Retirement& retirement) {
    const auto is_retired = [&](const DocumentSpan& span) { return retirement.covers(span); };
    const auto retired_nodes = [&] {
        std::vector<Node*> nodes = nodes_of(retirement.tenant);
        std::erase_if(nodes,
                      [&](const Node* node) { return std::ranges::none_of(node->documents, is_retired); });
        return nodes;
    };
    for (Node* node : retired_nodes()) inherit(*node, retirement);
    for (Node* node : retired_nodes() | std::views::reverse) {
        const DocumentSpan span = *std::ranges::find_if(node->documents, is_retired);
        unlist(*node);
        std::erase_if(node->documents, is_retired);
        list(*node);
        // One that begins later was read on top of this document.
        const auto needs_it = [&](const DocumentSpan& other) { return other.begin <= span.begin; };
        const bool leads_elsewhere = node->end() <= span.chance_end() && !node->children.empty();
        if (leads_elsewhere || std::ranges::any_of(node->documents, needs_it)) continue;
        for (Node* gone : node->subtree() | std::views::reverse) remove_leaf(*gone);
    }
}

/// Marks for the new version what it has in common with the old, given that the nodes above are done.
void PrefixTree::inherit(Node& node, const Retirement& retirement) {
    for (const DocumentSpan& span : std::vector(node.documents)) {
        const DocumentSpan heir = retirement.heir_of(span);
        if (!retirement.covers(span) || node.is_part_of(heir)) continue;
        if (node.begin > span.begin && !node.parent->is_part_of(heir)) continue;
        const size_t count = retirement.inherited(node.begin - span.begin, node.tokens);
        if (count == 0) continue;
        mark(split(node, node.begin + count), heir);
        return;
    }
}

void PrefixTree::clear(const std::string& tenant) {
    for (Node* node : nodes_of(tenant) | std::views::reverse) remove_leaf(*node);
}

std::vector<Snapshot> PrefixTree::trim(uint64_t budget, std::span<const Page> in_use) {
    std::vector<Snapshot> unsaved;
    if (bytes_ <= budget) return unsaved;
    // For the while, pages in use weigh nothing, and a reference of our own keeps their entries.
    std::vector<std::pair<Page, size_t>> excused;
    for (const Page& page : in_use) {
        const auto found = pages_.find(page.get());
        if (found == pages_.end()) continue;
        ++found->second.references;
        bytes_ -= excused.emplace_back(page, std::exchange(found->second.bytes, 0)).second;
    }
    while (bytes_ > budget) evict_from(*std::get<Node*>(*leaves_.begin()), unsaved);
    for (const auto& [page, bytes] : excused) {
        pages_.at(page.get()).bytes += bytes;
        bytes_ += bytes;
        drop(page);
    }
    return unsaved;
}

void PrefixTree::evict_from(Node& leaf, std::vector<Snapshot>& unsaved) {
    // A conversation's old checkpoints go before its end does, or the end would have none left.
    if (!with_checkpoints_.empty()) {
        const auto own = leaf.checkpoints_above([](const Node& node) { return node.children.size() <= 1; });
        if (own.size() > 1 && Node::least_useful_of(own).rank < Rank::reused) {
            set_checkpoint(Node::least_useful_of(own), nullptr);
            return;
        }
    }
    if (leaf.needs_saving()) unsaved.push_back(leaf.hand_out());
    remove_leaf(leaf);
}

/// Returns its parent, unless that is a root.
PrefixTree::Node* PrefixTree::remove_leaf(Node& leaf) {
    set_checkpoint(leaf, nullptr);
    set_page(leaf, nullptr);
    unlist(leaf);
    bytes_ -= kNodeBytes;
    Node& parent = *leaf.parent;
    parent.used = std::max(parent.used, leaf.used);
    parent.children.erase(parent.children.find(leaf.tokens[0]));
    list(parent);
    if (!parent.is_root()) return &parent;
    if (parent.children.empty()) roots_.erase(roots_.find(parent.scope));
    return nullptr;
}

size_t PrefixTree::resumable(const Scope& scope, TokenSpan prompt) const {
    const auto root = roots_.find(scope);
    size_t held = 0;
    size_t checkpointed = 0;
    for (const Node* node = root == roots_.end() ? nullptr : root->second.get(); node != nullptr;) {
        held += common_prefix(node->tokens, prompt.subspan(held));
        if (held < node->end()) break;
        if (node->checkpoint) checkpointed = held;
        node = held < prompt.size() ? node->child(prompt[held]) : nullptr;
    }
    return shape_.needs_checkpoints() ? checkpointed : held;
}

/// The deepest node that lies wholly within `tokens`, if there is one.
PrefixTree::Node* PrefixTree::last_within(const Scope& scope, TokenSpan tokens) {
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

std::vector<pages::RankedCheckpoint> PrefixTree::checkpoints_of(const Scope& scope, TokenSpan tokens) {
    std::vector<pages::RankedCheckpoint> found;
    if (Node* last = last_within(scope, tokens)) {
        for (const Node* node : last->checkpoints_above([](const Node&) { return true; }))
            found.push_back({node->checkpoint, node->rank});
    }
    return found;
}

size_t PrefixTree::erase(const Scope& scope, TokenSpan tokens, size_t kept) {
    Node* node = last_within(scope, tokens);
    if (node != nullptr && kept > 0 && kept < node->end()) ending_at(*node, kept);
    while (node != nullptr && node->children.empty() && node->documents.empty() && node->begin >= kept)
        node = remove_leaf(*node);
    return node == nullptr ? 0 : node->end();
}

std::string PrefixTree::describe() const {
    std::string text;
    std::vector<std::pair<const Node*, size_t>> open;
    open.reserve(roots_.size());
    for (const auto& [scope, root] : roots_) open.emplace_back(root.get(), 0);
    while (!open.empty()) {
        auto [node, depth] = open.back();
        open.pop_back();
        const size_t begin = node->begin;
        std::string notes;
        for (;; node = node->children.begin()->second.get()) {
            if (node->checkpoint)
                notes += std::format(" {}@{}", node->rank == Rank::pin ? "pin" : "checkpoint", node->end());
            if (std::ranges::any_of(node->documents, std::bind_front(&Node::ends, node)))
                notes += std::format(" document@{}", node->end());
            if (node->children.size() != 1) break;
        }
        if (node->end() > begin)
            text += std::format("\n{:{}}tokens {} to {}{}", "", 2 * ++depth, begin, node->end(), notes);
        for (const auto& [token, child] : node->children) open.emplace_back(child.get(), depth);
    }
    return text;
}

Outline PrefixTree::outline(const std::string& tenant) const {
    Outline made{.bytes = bytes_of(tenant)};
    std::deque<std::pair<const Node*, std::optional<size_t>>> forks;
    for (const auto& [scope, root] : roots_) {
        if (scope.tenant == tenant && scope.salt.empty()) forks.emplace_back(root.get(), std::nullopt);
    }
    for (; !forks.empty(); forks.pop_front()) {
        const auto [fork, parent] = forks.front();
        const size_t room = Outline::kMostBranches - made.branches.size();
        if (parent) made.branches[*parent].is_truncated = fork->children.size() > room;
        for (const auto& [token, child] : fork->children | std::views::take(room)) {
            const Node& last = child->trace(made.branches.emplace_back(Branch{.parent = parent}));
            forks.emplace_back(&last, made.branches.size() - 1);
        }
    }
    return made;
}

uint64_t PrefixTree::bytes_of(const std::string& tenant) const {
    if (std::ranges::all_of(roots_, [&](const auto& root) { return root.first.tenant == tenant; }))
        return bytes_;
    uint64_t bytes = 0;
    std::unordered_set<const std::byte*> counted;
    const auto count = [&](const Page& page, const pages::Layout& layout) {
        if (page && counted.insert(page.get()).second) bytes += layout.page_bytes();
    };
    for (const Node* node : nodes_of(tenant)) {
        bytes += kNodeBytes;
        count(node->page, shape_.full);
        if (!node->checkpoint) continue;
        bytes += node->checkpoint->opaque.size();
        for (const Page& page : node->checkpoint->window) count(page, shape_.window);
    }
    return bytes;
}

std::vector<Snapshot> PrefixTree::take_unsaved() {
    std::vector<Node*> nodes;
    std::ranges::copy_if(with_checkpoints_, std::back_inserter(nodes), &Node::needs_saving);
    std::ranges::sort(nodes, {}, &Node::checkpoint_used);  // So that the disk learns which is the newest.
    std::vector<Snapshot> unsaved;
    unsaved.reserve(nodes.size());
    for (Node* node : nodes) unsaved.push_back(node->hand_out());
    return unsaved;
}

void PrefixTree::set_page(Node& node, const Page& page) {
    hold(page, shape_.full.page_bytes());
    drop(std::exchange(node.page, page));
}

void PrefixTree::set_checkpoint(Node& node, pages::CheckpointRef checkpoint) {
    if (node.checkpoint) {
        for (const Page& page : node.checkpoint->window) drop(page);
        bytes_ -= node.checkpoint->opaque.size();
        with_checkpoints_.erase(&node);
    }
    node.checkpoint = std::move(checkpoint);
    node.rank = Rank::interval;
    node.is_saved = false;
    if (node.checkpoint) {
        for (const Page& page : node.checkpoint->window) hold(page, shape_.window.page_bytes());
        bytes_ += node.checkpoint->opaque.size();
        with_checkpoints_.insert(&node);
    }
}

void PrefixTree::hold(const Page& page, size_t bytes) {
    if (page && pages_.try_emplace(page.get(), 0, bytes).first->second.references++ == 0) bytes_ += bytes;
}

void PrefixTree::drop(const Page& page) {
    if (!page) return;
    const auto found = pages_.find(page.get());
    if (--found->second.references > 0) return;
    bytes_ -= found->second.bytes;
    pages_.erase(found);
}

// A node is unlisted while anything that orders it changes.
void PrefixTree::list(Node& node) {
    if (!node.is_root() && node.children.empty()) leaves_.emplace(!node.documents.empty(), node.used, &node);
}

void PrefixTree::unlist(Node& node) {
    leaves_.erase({!node.documents.empty(), node.used, &node});
}

void PrefixTree::touch(Node& node) {
    unlist(node);
    node.used = ++clock_;
    list(node);
}

}  // namespace reprise::cache
