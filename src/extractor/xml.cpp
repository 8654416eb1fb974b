#include "extractor/xml.h"

#include <algorithm>

namespace reprise::extractor {

bool is_any(Node node, std::initializer_list<std::string_view> names) {
    return std::ranges::contains(names, std::string_view(node.name()));
}

Node descendant(Node node, std::string_view name) {
    return node.find_node([&](Node below) { return is(below, name); });
}

std::string text_below(Node node) {
    std::string text = node.value();
    for (const Node child : node) text += text_below(child);
    return text;
}

void add_to_index(NodeIndex& index, Node parent, const char* name, const char* key) {
    for (const Node child : parent.children(name)) index.emplace(attribute(child, key), child);
}

Node find_in(const NodeIndex& index, std::string_view key) {
    const auto found = index.find(key);
    return found == index.end() ? Node() : found->second;
}

}  // namespace reprise::extractor
