#include "extractor/office/word_styles.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/strings.h"
#include "extractor/symbols.h"

namespace reprise::extractor {
namespace {

std::string_view value_of(Node parent, const char* name) {
    return attribute(parent.child(name), "val");
}

Node at_level(Node parent, const char* name, size_t level) {
    return parent.find_child_by_attribute(name, "ilvl", fmt::to_string(level).c_str());
}

}  // namespace

WordStyles::WordStyles(const Part& document)
    : styles_part_(document.related("/styles")), numbering_part_(document.related("/numbering")) {
    add_to_index(styles_, styles_part_.root(), "style", "styleId");
    add_to_index(lists_, numbering_part_.root(), "num", "numId");
    add_to_index(definitions_, numbering_part_.root(), "abstractNum", "abstractNumId");
}

Node WordStyles::from_style(Node choice, const char* properties, const char* path) const {
    constexpr int kMaxAncestors = 32;  // Styles may be based on each other in a circle.
    for (int i = 0; i < kMaxAncestors && !choice.empty(); ++i) {
        const Node style = find_in(styles_, attribute(choice, "val"));
        if (const Node found = style.child(properties).first_element_by_path(path); !found.empty())
            return found;
        choice = style.child("basedOn");
    }
    return {};
}

Node WordStyles::paragraph_property(Node paragraph, const char* path) const {
    const Node own = paragraph.child("pPr").first_element_by_path(path);
    return own.empty() ? from_style(paragraph.child("pPr").child("pStyle"), "pPr", path) : own;
}

Node WordStyles::run_property(Node run, Node paragraph, const char* name) const {
    Node found = run.child("rPr").child(name);
    if (found.empty()) found = from_style(run.child("rPr").child("rStyle"), "rPr", name);
    return found.empty() ? from_style(paragraph.child("pPr").child("pStyle"), "rPr", name) : found;
}

int WordStyles::heading_level(Node paragraph) const {
    constexpr unsigned kBodyText = 9;
    const unsigned outline = paragraph_property(paragraph, "outlineLvl").attribute("val").as_uint(kBodyText);
    if (outline < kBodyText) return static_cast<int>(outline) + 1;
    const std::string_view id = value_of(paragraph.child("pPr"), "pStyle");
    const Node style = find_in(styles_, id);
    const std::string name = in_lower_case(style.empty() ? id : value_of(style, "name"));
    if (name == "title") return 1;
    return name.starts_with("heading") ? parse_number<int>(name.substr(name.size() - 1), 10).value_or(0) : 0;
}

Node WordStyles::definition_of(Node list) const {
    const Node definition = find_in(definitions_, value_of(list, "abstractNumId"));
    const Node link = definition.child("numStyleLink");
    if (link.empty()) return definition;
    const Node linked = find_in(lists_, attribute(from_style(link, "pPr", "numPr/numId"), "val"));
    return find_in(definitions_, value_of(linked, "abstractNumId"));
}

std::string WordStyles::next_label(Node paragraph) {
    const Node list = find_in(lists_, attribute(paragraph_property(paragraph, "numPr/numId"), "val"));
    if (list.empty()) return {};
    const Node definition = definition_of(list);
    const auto format_at = [&](size_t level) {
        const Node own = at_level(list, "lvlOverride", level).child("lvl");
        return own.empty() ? at_level(definition, "lvl", level) : own;
    };
    const auto start_at = [&](size_t level) {
        return first_number(value_of(at_level(list, "lvlOverride", level), "startOverride"),
                            first_number(value_of(format_at(level), "start"), 0));
    };
    const size_t level = std::min<size_t>(
        paragraph_property(paragraph, "numPr/ilvl").attribute("val").as_uint(), ListCounters::kLevels - 1);
    const Node format = format_at(level);

    ListCounters& counters = counters_[definition];
    const Node restart = at_level(list, "lvlOverride", level).child("startOverride");
    if (!restart.empty() && used_overrides_.insert(restart).second) counters.restart(level);
    counters.advance(level, start_at(level));
    for (size_t below = level + 1; below < ListCounters::kLevels; ++below) {
        // It names the deepest level, from 1, after which this one starts again.
        if (level < format_at(below).child("lvlRestart").attribute("val").as_uint(ListCounters::kLevels))
            counters.restart(below);
    }

    std::string label(value_of(format, "lvlText"));
    if (value_of(format, "numFmt") == "bullet") {
        const std::string sign = shown_in(attribute(format.child("rPr").child("rFonts"), "ascii"), label);
        const bool is_tick = !sign.empty() && std::string_view("☐☑☒✗").contains(sign);
        return fmt::format("{:{}}{} ", "", 2 * level, is_tick ? "- " + sign : "-");
    }
    for (size_t above = 0; above <= level; ++above) {
        const size_t at = label.find(fmt::format("%{}", above + 1));
        if (at == std::string::npos) continue;
        const char* kind = descendant(format_at(above), "numFmt").attribute("val").as_string("decimal");
        label.replace(at, 2,
                      format_number(counters.current(above, start_at(above)),
                                    is_on(format.child("isLgl")) ? "decimal" : kind));
    }
    return label.empty() ? label : label + ' ';
}

}  // namespace reprise::extractor
