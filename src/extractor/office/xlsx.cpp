#include <fmt/format.h>

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/strings.h"
#include "extractor/office/cell_format.h"
#include "extractor/office/office.h"
#include "extractor/readers.h"
#include "extractor/symbols.h"

namespace reprise::extractor {
namespace {

/// Excel writes a character that XML cannot hold as `_x000D_`.
std::string unescape_cell_text(std::string text) {
    constexpr size_t kLength = 7;
    for (size_t at = 0; (at = text.find("_x", at)) != std::string::npos && at + kLength <= text.size();
         ++at) {
        const auto code = parse_number<uint16_t>(std::string_view(text).substr(at + 2, 4), 16);
        if (code && text[at + kLength - 1] == '_') text.replace(at, kLength, character(*code));
    }
    return text;
}

/// `font` is a cell's, or a run's own.
void write_in_font(std::string_view text, Node font, Writer& out) {
    const Style style{.script = script_of(font.child("vertAlign")), .is_struck = is_on(font.child("strike"))};
    out.write(shown_in(attribute(font.child(is(font, "rPr") ? "rFont" : "name"), "val"), text), style);
}

void write_rich_text(Node text, Node font, Writer& out) {
    write_in_font(unescape_cell_text(text.child_value("t")), font, out);
    for (const Node run : text.children("r"))
        write_rich_text(run, run.child("rPr").empty() ? font : run.child("rPr"), out);
}

/// From 0, of a reference such as `C2`.
std::optional<size_t> column_of(std::string_view reference) {
    size_t column = 0;
    for (const char letter : reference.substr(0, 3)) {
        if (letter >= 'A' && letter <= 'Z') column = column * 26 + static_cast<size_t>(letter - 'A') + 1;
    }
    return column == 0 ? std::nullopt : std::optional(column - 1);
}

std::vector<Node> children_named(Node parent, const char* name) {
    return {parent.children(name).begin(), parent.children(name).end()};
}

Node at_index(const std::vector<Node>& nodes, size_t index) {
    return index < nodes.size() ? nodes[index] : Node();
}

class Workbook {
public:
    explicit Workbook(const Part& workbook)
        : strings_part_(workbook.related("/sharedStrings")),
          styles_part_(workbook.related("/styles")),
          strings_(children_named(strings_part_.root(), "si")),
          styles_(children_named(styles_part_.root().child("cellXfs"), "xf")),
          fonts_(children_named(styles_part_.root().child("fonts"), "font")),
          counts_from_1904_(workbook.root().child("workbookPr").attribute("date1904").as_bool()) {
        add_to_index(formats_, styles_part_.root().child("numFmts"), "numFmt", "numFmtId");
    }

    void write_sheet(const Part& sheet, Writer& out) const {
        for (const Node row : sheet.root().child("sheetData").children("row")) {
            std::vector<std::string> cells;
            size_t column = 0;
            for (const Node cell : row.children("c")) {
                column = column_of(attribute(cell, "r")).value_or(column) + 1;
                std::string text = on_one_line(text_of(cell));
                if (text.empty()) continue;
                cells.resize(std::max(cells.size(), column));
                cells[column - 1] = std::move(text);
            }
            out.row(cells);
        }
        const Part comments = sheet.related("/comments");
        for (const Node comment : comments.root().child("commentList").children("comment")) {
            Writer text;
            write_rich_text(comment.child("text"), {}, text);
            out.block(
                fmt::format("[Comment on {}: {}]", attribute(comment, "ref"), on_one_line(text.take())));
        }
        const Part drawing = sheet.related("/drawing");
        write_drawing(drawing, drawing.root(), out);
    }

private:
    [[nodiscard]] std::string text_of(Node cell) const {
        const std::string_view type = attribute(cell, "t");
        const pugi::xml_text value = cell.child("v").text();
        const Node style = at_index(styles_, cell.attribute("s").as_uint());
        const Node font = at_index(fonts_, style.attribute("fontId").as_uint());
        Writer out;
        if (type == "inlineStr") {
            write_rich_text(cell.child("is"), font, out);
        } else if (value.empty()) {
            // A program that cannot calculate saves only the formula.
            if (!cell.child("f").text().empty() && type != "str")
                out.write(fmt::format("={}", cell.child_value("f")));
        } else if (type == "s") {
            require_sound(value.as_uint() < strings_.size());
            write_rich_text(strings_[value.as_uint()], font, out);
        } else if (type == "b") {
            out.write(value.as_bool() ? "TRUE" : "FALSE");
        } else {
            write_in_font(type.empty() || type == "n"
                              ? format_cell(value.as_double(), code_of(style), counts_from_1904_)
                              : value.get(),
                          font, out);
        }
        return out.take();
    }

    [[nodiscard]] std::string_view code_of(Node style) const {
        const Node own = find_in(formats_, attribute(style, "numFmtId"));
        return own.empty() ? built_in_format(style.attribute("numFmtId").as_uint())
                           : attribute(own, "formatCode");
    }

    Part strings_part_;
    Part styles_part_;
    std::vector<Node> strings_;
    std::vector<Node> styles_;
    std::vector<Node> fonts_;
    NodeIndex formats_;
    bool counts_from_1904_;
};

}  // namespace

Extraction read_xlsx(const Part& workbook) {
    const Workbook book(workbook);
    Extraction extraction;
    for (const Node entry : workbook.root().child("sheets").children("sheet")) {
        Writer out;
        if (in_lower_case(attribute(entry, "state")).ends_with("hidden")) {
            out.write("[This sheet is hidden.]");
        } else {
            const Part sheet = workbook.linked(attribute(entry, "id"));
            require_sound(!sheet.root().empty());
            book.write_sheet(sheet, out);
        }
        const std::string text = out.take();
        add_page(extraction, text.empty() ? "" : fmt::format("# {}\n\n{}", attribute(entry, "name"), text));
    }
    return extraction;
}

}  // namespace reprise::extractor
