// The part of PrefixTree that describes its contents, for logs and the cache routes.

#include <fmt/format.h>

#include <algorithm>
#include <deque>
#include <functional>
#include <ranges>
#include <unordered_set>
#include <utility>

#include "cache/ram/prefix_node.h"
#include "cache/ram/prefix_tree.h"

namespace reprise::cache {

using kv::Page;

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
                notes += fmt::format(" {}@{}", node->priority == Priority::pin ? "pin" : "checkpoint",
                                     node->end());
            if (std::ranges::any_of(node->documents, std::bind_front(&Node::ends, node)))
                notes += fmt::format(" document@{}", node->end());
            if (node->children.size() != 1) break;
        }
        if (node->end() > begin)
            text += fmt::format("\n{:{}}tokens {} to {}{}", "", 2 * ++depth, begin, node->end(), notes);
        for (const auto& [token, child] : node->children) open.emplace_back(child.get(), depth);
    }
    return text;
}

Outline PrefixTree::outline(const std::string& tenant) const {
    Outline result{.bytes = bytes_of(tenant)};
    std::deque<std::pair<const Node*, std::optional<size_t>>> forks;
    for (const auto& [scope, root] : roots_) {
        if (scope.tenant == tenant && scope.salt.empty()) forks.emplace_back(root.get(), std::nullopt);
    }
    for (; !forks.empty(); forks.pop_front()) {
        const auto [fork, parent] = forks.front();
        const size_t room = Outline::kMaxBranches - result.branches.size();
        if (parent) result.branches[*parent].is_truncated = fork->children.size() > room;
        for (const auto& [token, child] : fork->children | std::views::take(room)) {
            const Node& last = child->trace(result.branches.emplace_back(Branch{.parent = parent}));
            forks.emplace_back(&last, result.branches.size() - 1);
        }
    }
    return result;
}

uint64_t PrefixTree::bytes_of(const std::string& tenant) const {
    if (std::ranges::all_of(roots_, [&](const auto& root) { return root.first.tenant == tenant; }))
        return bytes();
    uint64_t bytes = 0;
    std::unordered_set<const std::byte*> counted;
    const auto count = [&](const Page& page, const kv::PageLayout& layout) {
        if (page && counted.insert(page.get()).second) bytes += layout.page_bytes();
    };
    for (const Node* node : nodes_of(tenant)) {
        bytes += Node::kBytes;
        count(node->page, shape_.full);
        if (!node->checkpoint) continue;
        bytes += node->checkpoint->opaque.size();
        for (const Page& page : node->checkpoint->window) count(page, shape_.window);
    }
    return bytes;
}

}  // namespace reprise::cache
