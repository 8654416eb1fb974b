#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <string>
#include <vector>

#include "extractor/formula.h"
#include "extractor/numbering.h"
#include "extractor/office/cell_format.h"
#include "extractor/office/office.h"
#include "extractor/symbols.h"

// DrawingML: the slides of PowerPoint, and the shapes, charts and diagrams of all three office formats.
namespace reprise::extractor {
namespace {

/// The kind of placeholder that a shape fills, or an empty string.
std::string_view placeholder_of(Node shape) {
    const Node placeholder = shape.first_element_by_path("nvSpPr/nvPr/ph");
    return placeholder.empty() ? "" : placeholder.attribute("type").as_string("obj");
}

bool is_title(Node shape) {
    return placeholder_of(shape) == "title" || placeholder_of(shape) == "ctrTitle";
}

void write_runs(Node parent, Writer& out) {
    for (const Node child : parent) {
        const Node properties = child.child("rPr");
        if (is(child, "br")) {
            out.line_break();
        } else if (is_any(child, {"oMath", "oMathPara"})) {
            out.formula(office_math_text(child));
        } else if (is_any(child, {"r", "fld"})) {
            const int baseline = properties.attribute("baseline").as_int();
            Style style{.is_struck = attribute(properties, "strike").ends_with("lStrike")};  // `sng` or `db`.
            if (baseline != 0) style.script = baseline > 0 ? Style::Script::raised : Style::Script::lowered;
            const std::string text = with_private_codes_resolved(
                attribute(properties.child("sym"), "typeface"), child.child_value("t"));
            out.write(shown_in(attribute(properties.child("latin"), "typeface"), text), style);
        } else if (!is(child, "Fallback")) {
            write_runs(child, out);
        }
    }
}

/// `scheme` is one such as `arabicPeriod` or `alphaLcParenBoth`.
std::string label_in_scheme(int number, std::string_view scheme) {
    const bool is_upper = scheme.contains("Uc");
    std::string_view format = "1";
    if (scheme.starts_with("alpha")) format = is_upper ? "A" : "a";
    if (scheme.starts_with("roman")) format = is_upper ? "I" : "i";
    return fmt::format("{}{}{} ", scheme.ends_with("ParenBoth") ? "(" : "", format_number(number, format),
                       scheme.contains("Paren") ? ')' : '.');
}

void write_paragraphs(Node body, bool has_bullets, Writer& out) {
    ListCounters counters;
    for (const Node paragraph : body.children("p")) {
        if (descendant(paragraph, "t").empty()) continue;
        const Node properties = paragraph.child("pPr");
        const size_t level =
            std::min<size_t>(properties.attribute("lvl").as_uint(), ListCounters::kLevels - 1);
        const Node numbering = properties.child("buAutoNum");
        for (size_t below = numbering.empty() ? level : level + 1; below < ListCounters::kLevels; ++below)
            counters.restart(below);
        if (!numbering.empty()) {
            counters.advance(level, first_number(attribute(numbering, "startAt"), 1));
            out.mark(label_in_scheme(counters.current(level, 1), attribute(numbering, "type")));
        } else if (!properties.child("buChar").empty() ||
                   (has_bullets && properties.child("buNone").empty())) {
            out.mark(fmt::format("{:{}}- ", "", 2 * level));
        }
        write_runs(paragraph, out);
        out.unmark();
        out.end_line();
    }
}

std::string text_of_paragraphs(Node body, bool has_bullets = false) {
    Writer out;
    write_paragraphs(body, has_bullets, out);
    return out.take();
}

void write_shape(Node shape, Writer& out) {
    const std::string_view placeholder = placeholder_of(shape);
    if (placeholder == "sldNum") return;
    const std::string text = text_of_paragraphs(shape.child("txBody"), placeholder == "obj");
    if (is_title(shape)) out.mark_heading(1);
    out.block(is_title(shape) ? on_one_line(text) : text);
    out.unmark();
}

/// The values that a chart keeps of a range of cells, by their index.
std::map<unsigned, std::string> cached_points(Node reference) {
    std::map<unsigned, std::string> points;
    const Node cache = descendant(reference, "pt").parent();
    for (const Node point : cache.children("pt")) {
        const pugi::xml_text value = point.child("v").text();
        points[point.attribute("idx").as_uint()] =
            is_any(cache, {"numCache", "numLit"})
                ? format_cell(value.as_double(), cache.child_value("formatCode"), /*counts_from_1904=*/false)
                : value.get();
    }
    return points;
}

/// As a table, with a column for each series.
void write_chart(Node chart, Writer& out) {
    out.block(
        fmt::format("[Chart] {}", on_one_line(text_of_paragraphs(descendant(chart.child("title"), "rich")))));
    for (const Node plot : chart.child("plotArea")) {
        std::vector<std::string> names{""};
        std::map<unsigned, std::vector<std::string>> rows;
        for (const Node series : plot.children("ser")) {
            names.emplace_back(descendant(series.child("tx"), "v").text().get());
            const bool is_scatter = series.child("val").empty();
            std::map<unsigned, std::string> categories =
                cached_points(series.child(is_scatter ? "xVal" : "cat"));
            for (const auto& [index, value] : cached_points(series.child(is_scatter ? "yVal" : "val"))) {
                // Each series of a scatter chart has its own x.
                std::vector<std::string>& row = rows[is_scatter ? static_cast<unsigned>(rows.size()) : index];
                row.resize(names.size());
                row.front() = categories[index];
                row.back() = value;
            }
        }
        out.row(names);
        for (const auto& [index, row] : rows) out.row(row);
    }
    out.end_paragraph();
}

}  // namespace

void write_drawing(const Part& part, Node node, Writer& out) {
    if (is(node, "Fallback") || node.first_child().child("cNvPr").attribute("hidden").as_bool()) return;
    if (is(node, "sp")) {
        write_shape(node, out);
    } else if (is(node, "pic")) {
        out.block(picture_text(attribute(descendant(node, "cNvPr"), "descr")));
    } else if (is(node, "tr")) {
        std::vector<std::string> cells;
        for (const Node cell : node.children("tc")) cells.push_back(text_of_paragraphs(cell.child("txBody")));
        out.row(cells);
    } else if (is(node, "chart")) {
        write_chart(part.linked(attribute(node, "id")).root().child("chart"), out);
    } else if (is(node, "relIds")) {
        const Part diagram = part.linked(attribute(node, "dm"));
        for (const Node point : diagram.root().child("ptLst"))
            write_paragraphs(point.child("t"), /*has_bullets=*/true, out);
    } else {
        for (const bool wants_title : {true, false}) {
            for (const Node child : node) {
                if (is_title(child) == wants_title) write_drawing(part, child, out);
            }
        }
        if (is(node, "tbl")) out.end_paragraph();
    }
}

}  // namespace reprise::extractor
