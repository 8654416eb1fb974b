#pragma once

#include <pugixml.hpp>

#include <initializer_list>
#include <map>
#include <string>
#include <string_view>

// Small tools for the trees of pugixml, in which a missing node or attribute is a valid, empty one.
namespace reprise::extractor {

using Node = pugi::xml_node;

/// Its keys lie in the tree.
using NodeIndex = std::map<std::string_view, Node>;

inline bool is(Node node, std::string_view name) {
    return node.name() == name;
}

bool is_any(Node node, std::initializer_list<std::string_view> names);

/// Empty if there is none.
inline std::string_view attribute(Node node, const char* name) {
    return node.attribute(name).value();
}

/// The first element of this name below `node`, at any depth.
Node descendant(Node node, std::string_view name);

/// All the text below `node`.
std::string text_below(Node node);

/// Adds the children of `parent` that are named `name`, each under its attribute `key`.
void add_to_index(NodeIndex& index, Node parent, const char* name, const char* key);

Node find_in(const NodeIndex& index, std::string_view key);

}  // namespace reprise::extractor
