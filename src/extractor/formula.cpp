#include "extractor/formula.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <cstdint>
#include <vector>

#include "base/strings.h"
#include "extractor/symbols.h"
#include "extractor/writer.h"

namespace reprise::extractor {
namespace {

using Terms = std::vector<std::string>;

bool is_alphanumeric(char byte) {
    return std::isalnum(static_cast<unsigned char>(byte)) != 0;
}

/// Keeps `1` and `1/2` from becoming `11/2`, and `x^2` and `y` from becoming `x^2y`.
std::string side_by_side(const Terms& terms) {
    const auto is_built = [](const std::string& term) {
        return term.find_first_of("/^_") != std::string::npos || term.contains("√");
    };
    std::string text;
    for (bool follows_built = false; const std::string& term : terms) {
        if (term.empty()) continue;
        const bool touches = !text.empty() && is_alphanumeric(text.back()) && is_alphanumeric(term.front());
        if (touches && (follows_built || is_built(term))) text += ' ';
        text += term;
        follows_built = is_built(term);
    }
    return text;
}

std::string fraction(std::string_view above, std::string_view below) {
    return fmt::format("{}/{}", grouped(above), grouped(below));
}

std::string radical(std::string_view degree, std::string_view body) {
    return degree.empty() ? fmt::format("√({})", body) : fmt::format("({})^(1/{})", body, grouped(degree));
}

std::string with_scripts(std::string_view base, std::string_view below, std::string_view above) {
    return grouped(base) + (below.empty() ? "" : '_' + grouped(below)) +
           (above.empty() ? "" : '^' + grouped(above));
}

/// Of the child elements, or of those of one name.
Terms terms_of(Node node, std::string (*text_of)(Node), std::string_view name = {}) {
    Terms terms;
    for (const Node child : node) {
        if (child.type() == pugi::node_element && (name.empty() || is(child, name)))
            terms.push_back(text_of(child));
    }
    return terms;
}

}  // namespace

std::string grouped(std::string_view text) {
    std::string_view unsigned_part = text;
    for (const std::string_view minus : {"-", "−"}) {
        if (text.starts_with(minus)) unsigned_part.remove_prefix(minus.size());
    }
    const bool is_number = unsigned_part.find_first_not_of("0123456789.,") == std::string_view::npos;
    const bool is_name =
        std::ranges::all_of(text, [](unsigned char byte) { return std::isalpha(byte) != 0; });
    const bool is_sign =
        std::ranges::count_if(text, [](uint8_t byte) { return (byte & 0xC0U) != 0x80; }) == 1;
    const bool is_enclosed = text.starts_with('(') && text.find(')') == text.size() - 1;
    return is_number || is_name || is_sign || is_enclosed ? std::string(text) : fmt::format("({})", text);
}

std::string field_text(std::string_view instruction) {
    const auto between = [&](std::string_view start, char end) {
        const std::string_view rest = trimmed(instruction.substr(
            std::min(instruction.find(start), instruction.size() - start.size()) + start.size()));
        return rest.substr(0, rest.find(end));
    };
    instruction = trimmed(instruction);
    if (instruction.starts_with("SYMBOL ")) {  // SYMBOL 109 \f "Symbol"
        const std::string_view font = instruction.contains('"') ? between("\"", '"') : between("\\f", ' ');
        return shown_in(font, character(parse_number<uint16_t>(between("SYMBOL", ' '), 10).value_or(0xFFFD)));
    }
    if (!instruction.starts_with("EQ ")) return {};
    // Ruby is `EQ \o(\s\up 9(READING),BASE)`, and a fraction `EQ \f(1,2)`.
    if (instruction.contains("\\up") && instruction.contains("),")) return std::string(between("),", ')'));
    const bool is_fraction = instruction.contains("\\f(") && instruction.contains(',') &&
                             std::ranges::count(instruction, '\\') == 1;
    return is_fraction ? fraction(between("(", ','), between(",", ')')) : kUnreadFormula;
}

std::string mathml_text(Node node) {
    if (is_any(node, {"annotation", "annotation-xml", "mphantom"})) return {};
    if (is_any(node, {"mi", "mn", "mo", "mtext", "ms"})) return on_one_line(text_below(node));
    if (is(node, "mspace")) return " ";
    const Terms terms = terms_of(node, mathml_text);
    const auto term = [&](size_t index) { return index < terms.size() ? terms[index] : ""; };
    if (is(node, "mfrac")) return fraction(term(0), term(1));
    if (is(node, "msqrt")) return radical("", side_by_side(terms));
    if (is(node, "mroot")) return radical(term(1), term(0));
    if (is_any(node, {"msup", "mover"})) return with_scripts(term(0), "", term(1));
    if (is_any(node, {"msub", "munder", "msubsup", "munderover"}))
        return with_scripts(term(0), term(1), term(2));
    if (is(node, "mfenced")) {
        return fmt::format("{}{}{}", node.attribute("open").as_string("("), fmt::join(terms, ", "),
                           node.attribute("close").as_string(")"));
    }
    if (is_any(node, {"mtable", "mtr"}))
        return fmt::to_string(fmt::join(terms, is(node, "mtr") ? ", " : "; "));
    return side_by_side(terms);
}

std::string office_math_text(Node node) {
    if (std::string_view(node.name()).ends_with("Pr") || is_any(node, {"del", "moveFrom"})) return {};
    if (is(node, "t")) return node.child_value();
    const auto part = [&](const char* name) { return office_math_text(node.child(name)); };
    const auto sign = [&](const char* name, const char* usual) -> std::string {
        return node.child(fmt::format("{}Pr", node.name()).c_str())
            .child(name)
            .attribute("val")
            .as_string(usual);
    };
    if (is(node, "f")) {
        return sign("type", "") == "noBar" ? fmt::format("{}; {}", part("num"), part("den"))
                                           : fraction(part("num"), part("den"));
    }
    if (is(node, "rad")) return radical(part("deg"), part("e"));
    if (is_any(node, {"sSup", "sSub", "sSubSup"})) return with_scripts(part("e"), part("sub"), part("sup"));
    if (is(node, "sPre")) return with_scripts("", part("sub"), part("sup")) + ' ' + part("e");
    if (is(node, "limLow")) return with_scripts(part("e"), part("lim"), "");
    if (is(node, "limUpp")) return with_scripts(part("e"), "", part("lim"));
    if (is(node, "nary")) return with_scripts(sign("chr", "∫"), part("sub"), part("sup")) + ' ' + part("e");
    if (is(node, "func")) return part("fName") + ' ' + grouped(part("e"));
    if (is(node, "acc")) return grouped(part("e")) + sign("chr", "\u0302");
    if (is(node, "bar")) return grouped(part("e")) + "\u0305";
    if (is(node, "d")) {
        const Terms terms = terms_of(node, office_math_text, "e");
        const std::string separator = sign("sepChr", "|");
        return fmt::format("{}{}{}", sign("begChr", "("), fmt::join(terms, separator), sign("endChr", ")"));
    }
    Terms terms = terms_of(node, office_math_text);
    std::erase(terms, "");
    if (is_any(node, {"m", "mr", "eqArr", "oMathPara"}))
        return fmt::to_string(fmt::join(terms, is(node, "mr") ? ", " : "; "));
    return side_by_side(terms);
}

}  // namespace reprise::extractor
