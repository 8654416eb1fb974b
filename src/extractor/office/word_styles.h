#pragma once

#include <map>
#include <set>
#include <string>
#include <string_view>

#include "extractor/numbering.h"
#include "extractor/office/package.h"

namespace reprise::extractor {

/// The formatting and the numbers that a Word file's styles and lists give to its paragraphs and runs.
class WordStyles {
public:
    explicit WordStyles(const Part& document);

    /// The element at `path` in the paragraph's own properties, or else in those of its style.
    [[nodiscard]] Node paragraph_property(Node paragraph, const char* path) const;

    /// The same for a run of that paragraph.
    [[nodiscard]] Node run_property(Node run, Node paragraph, const char* name) const;

    /// From 1, or 0 for a paragraph that is no heading.
    [[nodiscard]] int heading_level(Node paragraph) const;

    /// Counts the paragraph in its list, and returns what Word shows before it, such as `7.2 ` or `- `.
    std::string next_label(Node paragraph);

private:
    /// `choice` is a `pStyle` or an `rStyle`.
    [[nodiscard]] Node from_style(Node choice, const char* properties, const char* path) const;
    [[nodiscard]] Node definition_of(Node list) const;

    Part styles_part_;
    Part numbering_part_;
    NodeIndex styles_;
    NodeIndex lists_;
    NodeIndex definitions_;

    std::map<Node, ListCounters> counters_;  ///< Lists of one definition count on from each other.
    std::set<Node> used_overrides_;
};

}  // namespace reprise::extractor
