#include <fmt/format.h>

#include <algorithm>
#include <deque>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "extractor/formula.h"
#include "extractor/numbering.h"
#include "extractor/office/office.h"
#include "extractor/symbols.h"

namespace reprise::extractor {
namespace {

/// A list with all the lists within it, or the document's headings.
struct OdtList {
    Node style;
    ListCounters counters;

    [[nodiscard]] Node format_at(size_t level) const {
        return style.find_child_by_attribute("level", fmt::to_string(level + 1).c_str());
    }

    [[nodiscard]] int start_at(size_t level) const {
        return first_number(attribute(format_at(level), "start-value"), 1);
    }

    /// Counts `item`, and returns what is shown before it.
    std::string next_label(Node item, size_t level) {
        level = std::min(level, ListCounters::kLevels - 1);
        if (!item.attribute("start-value").empty()) counters.restart(level);
        counters.advance(level, first_number(attribute(item, "start-value"), start_at(level)));
        for (size_t below = level + 1; below < ListCounters::kLevels; ++below) counters.restart(below);

        const Node format = format_at(level);
        if (!is_any(format, {"list-level-style-number", "outline-level-style"}))
            return fmt::format("{:{}}- ", "", 2 * level);
        std::string label;
        for (size_t above =
                 level + 1 - std::clamp<size_t>(format.attribute("display-levels").as_uint(), 1, level + 1);
             above <= level; ++above) {
            if (!label.empty()) label += '.';
            label += format_number(counters.current(above, start_at(above)),
                                   attribute(format_at(above), "num-format"));
        }
        label =
            fmt::format("{}{}{}", attribute(format, "num-prefix"), label, attribute(format, "num-suffix"));
        return trimmed(label).empty() ? "" : label + ' ';
    }
};

class OdtReader {
public:
    explicit OdtReader(Package& package)
        : content_(package, "content.xml"), styles_part_(package, "styles.xml") {
        for (const Node root : {content_.root(), styles_part_.root()}) {
            for (const Node group : root) {
                add_to_index(styles_, group, "style", "name");
                add_to_index(list_styles_, group, "list-style", "name");
                add_to_index(fonts_, group, "font-face", "name");
            }
        }
        headings_.style = styles_part_.root().child("styles").child("outline-style");
    }

    std::string read() && {
        const Node body = content_.root().child("body").child("text");
        require_sound(!body.empty());
        for (const Node form : body.child("forms")) {
            for (const Node control : form) controls_.emplace(attribute(control, "id"), control);
        }
        Writer out;
        write_margins("header", out);
        out.block(text_of(body));
        for (const std::string& note : notes_) {
            out.write(note);
            out.end_line();
        }
        write_margins("footer", out);
        return out.take();
    }

private:
    /// What an element passes on to those within it.
    struct Place {
        Writer& out;
        Style style;
        std::string_view font;
        OdtList* list = nullptr;
        size_t list_depth = 0;
    };

    std::string text_of(Node node) {
        std::vector<std::string> outer_asides = std::exchange(asides_, {});
        Writer out;
        write_children(node, {.out = out});
        write_asides(out);
        asides_ = std::move(outer_asides);
        return out.take();
    }

    void write_asides(Writer& out) {
        for (const std::string& aside : std::exchange(asides_, {})) out.block(aside);
    }

    void write_margins(std::string_view kind, Writer& out) {
        std::vector<std::string> written;
        for (const Node page : styles_part_.root().child("master-styles")) {
            for (const Node margin : page) {
                if (!std::string_view(margin.name()).starts_with(kind) ||
                    attribute(margin, "display") == "false")
                    continue;
                std::string text = text_of(margin);
                if (!std::ranges::contains(written, text)) out.block(written.emplace_back(std::move(text)));
            }
        }
    }

    /// A property of the text, from the element's style or those that it is based on.
    [[nodiscard]] std::string_view property(Node node, const char* name) const {
        constexpr int kMaxAncestors = 32;
        Node style = find_in(styles_, attribute(node, "style-name"));
        for (int i = 0; i < kMaxAncestors && !style.empty(); ++i) {
            if (const std::string_view value = attribute(style.child("text-properties"), name);
                !value.empty())
                return value;
            style = find_in(styles_, attribute(style, "parent-style-name"));
        }
        return {};
    }

    void apply_style(Node node, Place& place) const {
        if (const std::string_view line = property(node, "text-line-through-style"); !line.empty())
            place.style.is_struck = line != "none";
        if (const std::string_view font = property(node, "font-name"); !font.empty()) {
            place.font = attribute(find_in(fonts_, font), "font-family");
            if (place.font.starts_with('\'')) place.font = place.font.substr(1, place.font.size() - 2);
        }
        const std::string_view position =
            property(node, "text-position");  // Such as `super 58%` or `-33% 58%`.
        if (position.starts_with("sub") || position.starts_with('-')) {
            place.style.script = Style::Script::lowered;
        } else if (!position.empty()) {
            place.style.script = position.starts_with('0') ? Style::Script::normal : Style::Script::raised;
        }
    }

    void write_children(Node node, const Place& place) {
        for (const Node child : node) write(child, place);
    }

    [[nodiscard]] bool is_hidden(Node node) const {
        return is_any(node, {"tracked-changes", "forms", "number", "binary-data", "script", "creator",
                             "date-string", "creator-initials"}) ||
               std::string_view(node.name()).ends_with("-source") || property(node, "display") == "none" ||
               attribute(node, "display") == "none" || node.attribute("is-hidden").as_bool();
    }

    void write(Node node, Place place) {
        if (node.type() == pugi::node_pcdata)
            place.out.words(shown_in(place.font, node.value()), place.style);
        if (node.type() != pugi::node_element || is_hidden(node)) return;
        apply_style(node, place);
        if (is_any(node, {"p", "h"})) {
            write_paragraph(node, place);
        } else if (is(node, "list")) {
            write_list(node, place);
        } else if (is(node, "table")) {
            place.out.end_paragraph();
            write_children(node, place);
            place.out.end_paragraph();
        } else if (is(node, "table-row")) {
            write_row(node, place.out);
        } else if (!write_content(node, place) && !write_floating(node, place.out)) {
            write_children(node, place);
        }
    }

    void write_paragraph(Node paragraph, const Place& place) {
        const bool is_heading = is(paragraph, "h");
        const int level = std::max(paragraph.attribute("outline-level").as_int(), 1);
        if (is_heading) place.out.mark_heading(level);
        if (is_heading && place.list == nullptr && !headings_.style.empty() &&
            !paragraph.attribute("is-list-header").as_bool())
            label_ = headings_.next_label(paragraph, static_cast<size_t>(level - 1));
        place.out.mark(std::exchange(label_, {}));
        write_children(paragraph, place);
        place.out.unmark();
        place.out.line_break();
        if (is_heading) place.out.end_paragraph();
        write_asides(place.out);
    }

    void write_list(Node list, Place place) {
        if (place.list == nullptr) place.list = &list_for(list);
        const size_t level = place.list_depth++;
        for (const Node item : list) {
            // An item may hold only a deeper list, and then has no label.
            const Node first = item.find_child([](Node child) { return is_any(child, {"p", "h", "list"}); });
            if (is(item, "list-item") && !is(first, "list")) label_ = place.list->next_label(item, level);
            write_children(item, place);
            label_.clear();
        }
    }

    /// A new one, or the one that `list` continues.
    OdtList& list_for(Node list) {
        const std::string style(attribute(list, "style-name"));
        OdtList* state = list.attribute("continue-numbering").as_bool() ? last_of_style_[style] : nullptr;
        if (!list.attribute("continue-list").empty())
            state = lists_by_id_[list.attribute("continue-list").value()];
        if (state == nullptr) state = &lists_.emplace_back();
        state->style = find_in(list_styles_, style);
        last_of_style_[style] = lists_by_id_[list.attribute("id").value()] = state;
        return *state;
    }

    void write_row(Node row, Writer& out) {
        constexpr unsigned kMaxRepeats = 1024;
        std::vector<std::string> cells;
        for (const Node cell : row) {
            if (!is_any(cell, {"table-cell", "covered-table-cell"})) continue;
            cells.insert(cells.end(),
                         std::clamp(cell.attribute("number-columns-repeated").as_uint(), 1U, kMaxRepeats),
                         is(cell, "table-cell") ? text_of(cell) : "");
        }
        out.row(cells, !descendant(row, "table").empty());
    }

    /// Returns false if the node is nothing that stands in a line.
    bool write_content(Node node, const Place& place) {
        Writer& out = place.out;
        if (is_any(node, {"s", "tab"})) {
            out.write(is(node, "s") ? " " : "\t", place.style);
        } else if (is(node, "line-break")) {
            out.line_break();
        } else if (is(node, "ruby-text")) {
            out.write(fmt::format("({})", text_of(node)));
        } else if (is(node, "note")) {
            const std::string mark = fmt::format("[^{}]", node.child("note-citation").text().get());
            out.write(mark);
            std::string note = fmt::format("{}: {}", mark, trimmed(text_of(node.child("note-body"))));
            notes_.push_back(std::move(note));
        } else if (is(node, "fieldmark") && attribute(node, "type").ends_with("CHECKBOX")) {
            out.write(checkbox(
                node.find_child_by_attribute("name", "Checkbox_Checked").attribute("value").as_bool()));
        } else if (is(node, "control")) {
            const Node control = find_in(controls_, attribute(node, "control"));
            const bool is_ticked = attribute(control, "current-state") == "checked" ||
                                   control.attribute("current-selected").as_bool();
            out.words(fmt::format(" {} {} ",
                                  is_any(control, {"checkbox", "radio"})
                                      ? checkbox(is_ticked)
                                      : attribute(control, "current-value"),
                                  attribute(control, "label")));
        } else {
            return false;
        }
        return true;
    }

    /// Formulas and pictures stay in their line. Text boxes and comments are kept for after the paragraph.
    bool write_floating(Node node, Writer& out) {
        std::string aside;
        if (is(node, "annotation")) {
            node.remove_child("date");
            aside = comment_text(node.child_value("creator"), text_of(node));
        } else if (!node.child("object").empty()) {
            std::string_view folder = attribute(node.child("object"), "href");
            if (folder.starts_with("./")) folder.remove_prefix(2);
            const Part object(content_.package(), fmt::format("{}/content.xml", folder));
            if (is(object.root(), "math")) out.formula(mathml_text(object.root()));
            aside = text_of(object.root().child("body"));  // A chart has its table there.
        } else if (!node.child("image").empty()) {
            out.write(picture_text(node.child_value(node.child("title").empty() ? "desc" : "title")));
        } else if (is_any(node, {"frame", "custom-shape", "rect", "ellipse"})) {
            aside = text_of(node);
        } else {
            return false;
        }
        asides_.push_back(std::move(aside));
        return true;
    }

    Part content_;
    Part styles_part_;
    NodeIndex styles_;
    NodeIndex list_styles_;
    NodeIndex fonts_;
    NodeIndex controls_;

    OdtList headings_;
    std::deque<OdtList> lists_;
    std::map<std::string, OdtList*> lists_by_id_;
    std::map<std::string, OdtList*> last_of_style_;

    std::string label_;  ///< For the next paragraph.
    std::vector<std::string> notes_;
    std::vector<std::string> asides_;
};

}  // namespace

std::string read_odt(Package& package) {
    return OdtReader(package).read();
}

}  // namespace reprise::extractor
