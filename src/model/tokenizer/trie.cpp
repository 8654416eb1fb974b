#include "model/tokenizer/trie.h"

#include <algorithm>
#include <queue>
#include <span>

namespace reprise::tokenizer {

Trie::Trie(std::vector<Entry> entries) : labels_(1, '\0') {
    std::ranges::stable_sort(entries, {}, &Entry::key);

    /// The entries whose keys pass through a node.
    struct Subtree {
        std::span<const Entry> entries;
        size_t depth;
    };
    std::queue<Subtree> waiting({Subtree{entries, 0}});
    for (; !waiting.empty(); waiting.pop()) {
        auto [rest, depth] = waiting.front();
        Node& node = nodes_.emplace_back(static_cast<uint32_t>(labels_.size()), -1);
        for (; !rest.empty() && rest.front().key.size() == depth; rest = rest.subspan(1))
            node.value = rest.front().value;
        while (!rest.empty()) {
            const char label = rest.front().key[depth];
            size_t count = 1;
            while (count < rest.size() && rest[count].key[depth] == label) ++count;
            labels_ += label;
            waiting.push({rest.first(count), depth + 1});
            rest = rest.subspan(count);
        }
    }
    nodes_.emplace_back(static_cast<uint32_t>(labels_.size()), -1);
}

std::optional<Trie::Match> Trie::longest_prefix(std::string_view text) const {
    std::optional<Match> longest;
    for_each_prefix(text, [&](Match match) { longest = match; });
    return longest;
}

std::optional<int32_t> Trie::find(std::string_view text) const {
    const std::optional<Match> match = longest_prefix(text);
    return match && match->length == text.size() ? std::optional(match->value) : std::nullopt;
}

}  // namespace reprise::tokenizer
