#include <fmt/format.h>

#include <algorithm>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "base/strings.h"
#include "extractor/formula.h"
#include "extractor/office/office.h"
#include "extractor/office/word_styles.h"
#include "extractor/readers.h"
#include "extractor/symbols.h"

namespace reprise::extractor {
namespace {

/// Footnotes, endnotes or comments.
struct WordNotes {
    WordNotes(const Part& document, const std::string& kind)
        : part(document.related(fmt::format("/{}s", kind))) {
        add_to_index(unread, part.root(), kind.c_str(), "id");
    }

    /// Gives each only once, so that a note which refers to itself ends.
    Node take(Node reference) {
        const auto entry = unread.extract(attribute(reference, "id"));
        return entry.empty() ? Node() : entry.mapped();
    }

    Part part;
    NodeIndex unread;
    int count = 0;
};

/// What a field of a form shows, if the runs after it do not hold that.
std::string text_of_form_field(Node data) {
    if (const Node box = data.child("checkBox"); !box.empty())
        return std::string(checkbox(is_on(box.child(box.child("checked").empty() ? "default" : "checked"))));
    const Node list = data.child("ddList");
    Node entry = list.child("listEntry");
    for (unsigned i = list.child("result").attribute("val").as_uint(); i > 0 && !entry.empty(); --i)
        entry = entry.next_sibling("listEntry");
    return std::string(attribute(entry, "val"));
}

struct OpenField {
    std::string instruction;
    bool is_in_instruction = true;
    bool has_result = false;
};

class WordReader {
public:
    explicit WordReader(const Part& document)
        : document_(document),
          styles_(document),
          footnotes_(document, "footnote"),
          endnotes_(document, "endnote"),
          comments_(document, "comment") {}

    std::string read() && {
        const Node body = document_.root().child("body");
        require_sound(!body.empty());
        Writer out;
        write_margins(body, "headerReference", out);
        out.block(text_of(document_, body));
        for (const std::string& note : notes_) {
            out.write(note);
            out.end_line();
        }
        write_margins(body, "footerReference", out);
        return out.take();
    }

private:
    /// Where a node lies, and what it is written to.
    struct Place {
        const Part& part;
        Writer& out;
        Node paragraph;
        Style style;
        std::string_view font;
    };

    std::string text_of(const Part& part, Node node) {
        std::vector<std::string> outer_asides = std::exchange(asides_, {});
        std::vector<OpenField> outer_fields = std::exchange(fields_, {});
        Writer out;
        write_children(node, {.part = part, .out = out});
        asides_ = std::move(outer_asides);
        fields_ = std::move(outer_fields);
        return out.take();
    }

    /// Writes each different header or footer once, unless it is only a page's number.
    void write_margins(Node body, std::string_view reference, Writer& out) {
        std::vector<std::string> written;
        body.find_node([&](Node node) {
            if (!is(node, reference)) return false;
            const Part part = document_.linked(attribute(node, "id"));
            std::string text = text_of(part, part.root());
            if (text.find_first_not_of("0123456789 \t\n") != std::string::npos &&
                !std::ranges::contains(written, text))
                out.block(written.emplace_back(std::move(text)));
            return false;
        });
    }

    void write_children(Node node, const Place& place) {
        for (const Node child : node) write(child, place);
    }

    void write(Node node, const Place& place) {
        // Properties, what was deleted or moved away, and the second copy of a text box.
        if ((std::string_view(node.name()).ends_with("Pr") && !is(node, "docPr")) ||
            is_any(node, {"del", "moveFrom", "Fallback"}))
            return;
        if (is(node, "p")) {
            write_paragraph(node, place);
        } else if (is(node, "r")) {
            write_run(node, place);
        } else if (is(node, "tbl")) {
            place.out.end_paragraph();
            write_children(node, place);
            place.out.end_paragraph();
        } else if (is(node, "tr")) {
            write_row(node, place);
        } else if (is(node, "fldChar")) {
            follow_field(node, place.out);
        } else if (is(node, "altChunk")) {
            const std::string name = place.part.target(attribute(node, "id"));
            place.out.block(
                read_embedded(place.part.package().unpack(name).value_or(""), {.filename = name}));
        } else if (!write_content(node, place) && !set_aside(node, place.part)) {
            write_children(node, place);
        }
    }

    void write_paragraph(Node paragraph, Place place) {
        // Without its mark, a paragraph has no number and no line of its own.
        const Node mark = paragraph.child("pPr").child("rPr");
        const bool is_shown = mark.child("del").empty() && mark.child("moveFrom").empty() &&
                              !is_on(styles_.run_property(paragraph.child("pPr"), paragraph, "vanish"));
        const int level = is_shown ? styles_.heading_level(paragraph) : 0;
        if (level > 0) place.out.mark_heading(level);
        if (is_shown) place.out.mark(styles_.next_label(paragraph));
        place.paragraph = paragraph;
        write_children(paragraph, place);
        fields_.clear();
        place.out.unmark();
        if (is_shown) place.out.line_break();
        if (level > 0) place.out.end_paragraph();
        for (const std::string& aside : std::exchange(asides_, {})) place.out.block(aside);
    }

    void write_run(Node run, Place place) {
        const auto property = [&](const char* name) {
            return styles_.run_property(run, place.paragraph, name);
        };
        if (is_on(property("vanish"))) return;
        place.style = {.script = script_of(property("vertAlign")),
                       .is_struck = is_on(property("strike")) || is_on(property("dstrike"))};
        place.font = attribute(property("rFonts"), "ascii");
        write_children(run, place);
    }

    void write_row(Node row, const Place& place) {
        if (!row.child("trPr").child("del").empty()) return;
        std::vector<std::string> cells(columns(row.child("trPr").child("gridBefore")));
        add_cells(row, place.part, cells);
        place.out.row(cells, !descendant(row, "tbl").empty());
    }

    static size_t columns(Node count) {
        constexpr unsigned kMaxColumns = 64;  // As in Word.
        return std::min(count.attribute("val").as_uint(), kMaxColumns);
    }

    /// A content control may lie between a row and its cells.
    void add_cells(Node parent, const Part& part, std::vector<std::string>& cells) {
        for (const Node child : parent) {
            if (!is(child, "tc")) {
                add_cells(child, part, cells);
                continue;
            }
            cells.push_back(text_of(part, child));
            cells.resize(cells.size() + std::max(columns(child.child("tcPr").child("gridSpan")), 1UZ) - 1);
        }
    }

    /// A field is its instruction, which may hold other fields, and then the result that Word shows.
    void follow_field(Node mark, Writer& out) {
        const std::string_view type = attribute(mark, "fldCharType");
        if (type == "begin") {
            out.write(text_of_form_field(mark.child("ffData")));
            fields_.emplace_back();
        } else if (!fields_.empty()) {
            if (type == "separate") fields_.back().is_in_instruction = false;
            if (type != "end") return;
            if (!fields_.back().has_result) out.write(field_text(fields_.back().instruction));
            fields_.pop_back();
        }
    }

    /// Returns false if the node is nothing that stands in a line.
    bool write_content(Node node, const Place& place) {
        Writer& out = place.out;
        if (is(node, "t")) {
            if (std::ranges::any_of(fields_, &OpenField::is_in_instruction)) return true;
            out.write(shown_in(place.font, node.text().get()), place.style);
            if (!fields_.empty()) fields_.back().has_result = true;
        } else if (is(node, "instrText") && !fields_.empty()) {
            fields_.back().instruction += node.text().get();
        } else if (is(node, "fldSimple") && descendant(node, "t").empty()) {
            out.write(field_text(attribute(node, "instr")));
        } else if (is_any(node, {"sym", "symEx"})) {
            const uint32_t code = parse_number<uint32_t>(attribute(node, "char"), 16).value_or(0xFFFD);
            out.write(shown_in(attribute(node, "font"), character(code)), place.style);
        } else if (is_any(node, {"tab", "ptab", "noBreakHyphen"})) {
            out.write(is(node, "noBreakHyphen") ? "-" : "\t", place.style);
        } else if (is_any(node, {"br", "cr"})) {
            out.line_break();
        } else if (is_any(node, {"oMath", "oMathPara"})) {
            out.formula(office_math_text(node));
        } else if (is(node, "ruby")) {
            out.write(fmt::format("{}({})", text_of(place.part, node.child("rubyBase")),
                                  text_of(place.part, node.child("rt"))));
        } else if (is(node, "docPr")) {
            out.write(picture_text(attribute(node, "descr")));
        } else if (is_any(node, {"footnoteReference", "endnoteReference"})) {
            write_note(node, out);
        } else {
            return false;
        }
        return true;
    }

    void write_note(Node reference, Writer& out) {
        const bool is_footnote = is(reference, "footnoteReference");
        WordNotes& notes = is_footnote ? footnotes_ : endnotes_;
        // One with a mark of its own, such as an asterisk, is left out of the count.
        const std::string label = reference.attribute("customMarkFollows").as_bool()
                                      ? fmt::format("*{}", attribute(reference, "id"))
                                      : format_number(++notes.count, is_footnote ? "1" : "i");
        out.write(fmt::format("[^{}]", label));
        std::string note =
            fmt::format("[^{}]: {}", label, trimmed(text_of(notes.part, notes.take(reference))));
        notes_.push_back(std::move(note));
    }

    /// Keeps what floats beside a paragraph for after it. Returns false for any other node.
    bool set_aside(Node node, const Part& part) {
        std::string text;
        if (is(node, "txbxContent")) {
            text = text_of(part, node);
        } else if (is(node, "textpath")) {
            text = attribute(node, "string");  // A watermark.
        } else if (is(node, "commentReference")) {
            const Node comment = comments_.take(node);
            if (!comment.empty())
                text = comment_text(attribute(comment, "author"), text_of(comments_.part, comment));
        } else if (is_any(node, {"chart", "relIds"})) {
            Writer drawing;
            write_drawing(part, node, drawing);
            text = drawing.take();
        } else {
            return false;
        }
        asides_.push_back(std::move(text));
        return true;
    }

    const Part& document_;
    WordStyles styles_;
    WordNotes footnotes_;
    WordNotes endnotes_;
    WordNotes comments_;

    std::vector<std::string> notes_;
    std::vector<std::string> asides_;  ///< Of the paragraph that is being read.
    std::vector<OpenField> fields_;
};

}  // namespace

std::string read_docx(const Part& document) {
    return WordReader(document).read();
}

}  // namespace reprise::extractor
