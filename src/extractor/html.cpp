#include <fmt/format.h>

#include <algorithm>
#include <string>
#include <vector>

#include "base/strings.h"
#include "extractor/css.h"
#include "extractor/formula.h"
#include "extractor/html_tree.h"
#include "extractor/numbering.h"
#include "extractor/readers.h"
#include "extractor/symbols.h"
#include "extractor/writer.h"

namespace reprise::extractor {
namespace {

/// What an element passes on to those within it.
struct Inherited {
    Style style;
    std::string font;
    size_t list_depth = 0;
    bool is_preformatted = false;
    bool is_in_notes = false;
};

void write_html(Node node, Inherited inherited, Writer& out);

void write_html_children(Node node, const Inherited& inherited, Writer& out) {
    for (const Node child : node) write_html(child, inherited, out);
}

std::string html_text(Node node, const Inherited& inherited) {
    Writer out;
    write_html_children(node, inherited, out);
    return out.take();
}

bool is_hidden(Node node) {
    // A script shows a whole page that is hidden while it loads.
    if (is_any(node, {"html", "body"})) return false;
    return is_any(node,
                  {"script", "style", "title", "desc", "template", "noscript", "iframe", "datalist", "rp"}) ||
           (!node.attribute("hidden").empty() && attribute(node, "hidden") != "until-found") ||
           css(node, "display") == "none" || attribute(node, "role") == "doc-backlink" ||
           attribute(node, "class") == "katex-html";  // A second copy of a formula.
}

void inherit(Node node, Inherited& inherited) {
    // Small text may also be moved off its line by `top`.
    const std::string alignment = css(node, "vertical-align");
    const bool is_moved_up =
        is(node, "span") && css(node, "top").starts_with("-0.") && css(node, "top").ends_with("em");
    if (is(node, "sup") || alignment == "super" || is_moved_up)
        inherited.style.script = Style::Script::raised;
    if (is(node, "sub") || alignment == "sub") inherited.style.script = Style::Script::lowered;
    if (is_any(node, {"s", "del", "strike"}) ||
        (css(node, "text-decoration") + css(node, "text-decoration-line")).contains("line-through"))
        inherited.style.is_struck = true;
    if (const std::string font = css(node, "font-family").append(attribute(node, "face")); !font.empty())
        inherited.font = font.substr(0, font.find(','));
    std::erase_if(inherited.font, [](char byte) { return byte == '"' || byte == '\''; });
    if (css(node, "white-space").starts_with("pre")) inherited.is_preformatted = true;
    if (attribute(node, "role") == "doc-endnotes") inherited.is_in_notes = true;
}

/// A cell that spans rows or columns stands in the first of them, and leaves the others empty.
class HtmlTable {
public:
    explicit HtmlTable(Writer& out) : out_(out) {}

    void write_rows(Node parent, const Inherited& inherited) {
        for (const Node child : parent) {
            if (is(child, "tr")) {
                if (!is_hidden(child)) write_row(child, inherited);
            } else if (!child.child("tr").empty() && !is(child, "table") && !is_hidden(child)) {
                write_rows(child, inherited);
            } else {
                write_html(child, inherited, out_);
            }
        }
    }

private:
    void write_row(Node row, Inherited inherited) {
        constexpr unsigned kMaxColumnSpan = 1000;
        inherit(row, inherited);
        ++row_;
        std::vector<std::string> cells;
        for (const Node cell : row) {
            Writer content;
            write_html(cell, inherited, content);
            std::string text = content.take();
            if (text.empty() && (!is_any(cell, {"td", "th"}) || is_hidden(cell))) continue;
            while (cells.size() < free_from_.size() && free_from_[cells.size()] > row_) cells.emplace_back();
            const size_t first = cells.size();
            cells.resize(first + std::clamp(cell.attribute("colspan").as_uint(1), 1U, kMaxColumnSpan));
            cells[first] = std::move(text);
            free_from_.resize(std::max(free_from_.size(), cells.size()));
            for (size_t i = first; i < cells.size(); ++i)
                free_from_[i] = row_ + cell.attribute("rowspan").as_uint(1);
        }
        out_.row(cells, !descendant(row, "table").empty());
    }

    Writer& out_;
    size_t row_ = 0;
    std::vector<size_t> free_from_;  ///< For each column, the first row that no cell above reaches into.
};

void write_html_list(Node list, Inherited inherited, Writer& out) {
    const std::string indent(2 * inherited.list_depth++, ' ');
    const bool is_reversed = !list.attribute("reversed").empty();
    const auto items =
        static_cast<int>(std::ranges::count_if(list.children(), [](Node child) { return is(child, "li"); }));
    int number = first_number(attribute(list, "start"), is_reversed ? items : 1);
    const std::string style = css(list, "list-style-type");
    std::string_view format = list.attribute("type").as_string("1");
    if (style.ends_with("-alpha") || style.ends_with("-latin"))
        format = style.starts_with("upper") ? "A" : "a";
    if (style.ends_with("-roman")) format = style.starts_with("upper") ? "I" : "i";
    for (const Node item : list) {
        if (is(item, "li") && !is_hidden(item)) {
            number = first_number(attribute(item, "value"), number);
            const std::string label = format_number(number, format);
            number += is_reversed ? -1 : 1;
            out.end_line();
            out.mark(indent +
                     (is(list, "ol")
                          ? fmt::format(fmt::runtime(inherited.is_in_notes ? "[^{}]: " : "{}. "), label)
                          : "- "));
        }
        write_html(item, inherited, out);
        out.unmark();
    }
}

std::string value_of_input(Node input) {
    const std::string type = in_lower_case(attribute(input, "type"));
    if (type == "checkbox" || type == "radio")
        return std::string(checkbox(!input.attribute("checked").empty()));
    return std::string(type == "hidden" || type == "password" ? "" : attribute(input, "value"));
}

std::string value_of_select(Node select) {
    std::string chosen;
    select.find_node([&](Node option) {
        if (!option.attribute("selected").empty())
            chosen += (chosen.empty() ? "" : ", ") + on_one_line(text_below(option));
        return false;
    });
    return chosen.empty() ? text_below(descendant(select, "option")) : chosen;
}

/// Writes an element that stands for something else than the text within it. Returns false for any other.
bool write_replaced(Node node, const Inherited& inherited, Writer& out) {
    if (is(node, "br")) {
        out.line_break();
    } else if (is(node, "img")) {
        out.write(picture_text(attribute(node, "alt")));
    } else if (is_any(node, {"input", "select"})) {
        out.words(fmt::format(" {} ", is(node, "input") ? value_of_input(node) : value_of_select(node)));
    } else if (is(node, "math")) {
        out.formula(mathml_text(node));
    } else if (is(node, "rt")) {
        out.write(fmt::format("({})", html_text(node, inherited)));
    } else if (attribute(node, "role") == "doc-noteref") {
        out.write(fmt::format("[^{}]", on_one_line(text_below(node))));
    } else if (is(node, "pre")) {
        std::string code = html_text(node, {.is_preformatted = true});
        code.erase(0, code.find_first_not_of('\n'));
        if (!code.empty()) out.block(fmt::format("```\n{}\n```", code));
    } else {
        return false;
    }
    return true;
}

void break_around(Node node, const Inherited& inherited, Writer& out) {
    const bool is_outer_block = inherited.list_depth == 0 && is_any(node, {"p", "ol", "ul"});
    if (is_outer_block ||
        is_any(node, {"h1", "h2", "h3", "h4", "h5", "h6", "table", "blockquote", "figure", "hr"})) {
        out.end_paragraph();
    } else if (is_any(node, {"p",       "ol",     "ul",      "div",        "li",      "tr",      "dt",
                             "dd",      "dl",     "section", "article",    "header",  "footer",  "nav",
                             "main",    "aside",  "form",    "fieldset",   "caption", "summary", "details",
                             "address", "center", "legend",  "figcaption", "textarea"})) {
        out.end_line();
    } else if (is_any(node, {"td", "th", "button", "label", "text"})) {
        out.words(" ");
    }
}

void write_html(Node node, Inherited inherited, Writer& out) {
    if (node.type() == pugi::node_pcdata) {
        const std::string text = shown_in(inherited.font, node.value());
        inherited.is_preformatted ? out.write(text, inherited.style) : out.words(text, inherited.style);
        return;
    }
    if (is_hidden(node) || write_replaced(node, inherited, out)) return;
    inherit(node, inherited);
    break_around(node, inherited, out);
    if (is(node, "table")) {
        HtmlTable(out).write_rows(node, inherited);
    } else if (is_any(node, {"ol", "ul"})) {
        write_html_list(node, inherited, out);
    } else if (is_any(node, {"h1", "h2", "h3", "h4", "h5", "h6"})) {
        out.mark_heading(node.name()[1] - '0');
        write_html_children(node, inherited, out);
        out.unmark();
    } else {
        write_html_children(node, inherited, out);
    }
    break_around(node, inherited, out);
}

}  // namespace

std::string read_html(std::string_view page) {
    const pugi::xml_document tree = parse_html(page);
    apply_style_sheets(tree.root());
    return html_text(tree.root(), {});
}

}  // namespace reprise::extractor
