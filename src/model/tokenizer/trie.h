#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace reprise::tokenizer {

/// Finds the keys with which a text starts.
class Trie {
public:
    struct Entry {
        std::string_view key;
        int32_t value;  ///< Not negative.
    };

    struct Match {
        size_t length;
        int32_t value;
    };

    /// Copies the keys. An empty key never matches, and of equal keys the last one counts.
    explicit Trie(std::vector<Entry> entries = {});

    /// Visits the matches, shortest first.
    void for_each_prefix(std::string_view text, const auto& visit) const {
        size_t node = 0;
        for (size_t length = 1; length <= text.size(); ++length) {
            const size_t first = nodes_[node].first_child;
            const size_t count = nodes_[node + 1].first_child - first;
            const size_t child = std::string_view(labels_).substr(first, count).find(text[length - 1]);
            if (child == std::string_view::npos) return;
            node = first + child;
            if (nodes_[node].value >= 0) visit(Match{length, nodes_[node].value});
        }
    }

    [[nodiscard]] std::optional<Match> longest_prefix(std::string_view text) const;

    /// The value of the key that equals `text`.
    [[nodiscard]] std::optional<int32_t> find(std::string_view text) const;

private:
    struct Node {
        uint32_t first_child;  ///< Its children end where those of the next node start.
        int32_t value;
    };

    std::vector<Node> nodes_;  ///< Level by level, and one more to end the last one's children.
    std::string labels_;       ///< For each node, the byte that leads to it.
};

}  // namespace reprise::tokenizer
