#include "chat/jinja/printing.h"

#include <array>
#include <charconv>
#include <cmath>
#include <string_view>
#include <utility>

#include "chat/jinja/budget.h"
#include "chat/jinja/objects.h"
#include "chat/jinja/strings.h"

namespace reprise::jinja {
namespace {

std::string escape_in_quotes(char32_t code) {
    if (code == '\n') return "\\n";
    if (code == '\r') return "\\r";
    if (code == '\t') return "\\t";
    return is_printable(code) ? "\\" + encode(code) : python_escape(code);
}

std::string escape_for_html(char32_t code) {
    if (code == '&') return "&amp;";
    if (code == '<') return "&lt;";
    if (code == '>') return "&gt;";
    return code == '"' ? "&#34;" : "&#39;";
}

void print_quoted(Text& out, const Text& text) {
    const char32_t quote = text.bytes().contains('\'') && !text.bytes().contains('"') ? '"' : '\'';
    const auto is_special = [&](char32_t code) {
        return code == quote || code == '\\' || !is_printable(code);
    };
    out.append(encode(quote));
    append_escaped(out, text, is_special, escape_in_quotes);
    out.append(encode(quote));
}

void print_sequence(Text& out, const Value& sequence) {
    out.append(is_tuple(sequence) ? "(" : "[");
    std::string_view separator;
    for (const Value& item : sequence.list()) {
        out.append(std::exchange(separator, ", "));
        print_repr(out, item);
    }
    if (is_tuple(sequence) && sequence.list().size() == 1) out.append(",");
    out.append(is_tuple(sequence) ? ")" : "]");
}

void print_dict(Text& out, const Dict& dict) {
    out.append("{");
    std::string_view separator;
    for (const auto& [key, value] : dict) {
        out.append(std::exchange(separator, ", "));
        print_repr(out, key);
        out.append(": ");
        print_repr(out, value);
    }
    out.append("}");
}

}  // namespace

void print(Text& out, const Value& value) {
    if (value.is(Kind::string)) {
        out.append(value.text());
    } else if (!value.is(Kind::undefined)) {
        print_repr(out, value);
    }
}

Text to_text(const Value& value) {
    Text text;
    print(text, value);
    return text;
}

Value to_string(const Value& value) {
    return value.is(Kind::string) ? value : to_text(value);
}

void print_repr(Text& out, const Value& value) {
    const budget::Level level;
    switch (value.kind()) {
        case Kind::undefined:
            out.append("Undefined");
            break;
        case Kind::none:
            out.append("None");
            break;
        case Kind::boolean:
            out.append(value.boolean() ? "True" : "False");
            break;
        case Kind::integer:
            out.append(std::to_string(value.integer()));
            break;
        case Kind::floating:
            out.append(is_big_integer(value) ? string_object(value).text.bytes()
                                             : float_repr(value.number()));
            break;
        case Kind::string:
            if (is_markup(value)) out.append("Markup(");
            print_quoted(out, value.text());
            if (is_markup(value)) out.append(")");
            break;
        case Kind::list:
            print_sequence(out, value);
            break;
        case Kind::dict:
            print_dict(out, value.dict());
            break;
        case Kind::object:
            static_cast<Native&>(*value.object()).print(out);
            break;
    }
}

Value to_markup(const Value& value) {
    if (is_markup(value)) return value;
    const auto is_special = [](char32_t code) { return std::u32string_view(U"&<>\"'").contains(code); };
    Text escaped;
    append_escaped(escaped, to_string(value).text(), is_special, escape_for_html);
    return make_string(std::move(escaped), true);
}

std::string float_repr(double number) {
    if (std::isnan(number)) return "nan";
    const bool is_fixed = number == 0 || (std::abs(number) >= 1e-4 && std::abs(number) < 1e16);
    const auto format = is_fixed ? std::chars_format::fixed : std::chars_format::scientific;
    std::array<char, 32> buffer{};
    const std::string digits(buffer.data(), std::to_chars(buffer.begin(), buffer.end(), number, format).ptr);
    return is_fixed && !digits.contains('.') ? digits + ".0" : digits;
}

std::string hex_escape(const char* prefix, char32_t code, size_t digits) {
    std::string escape = prefix;
    while (digits-- > 0) escape += "0123456789abcdef"[code >> (4 * digits) & 0xFU];
    return escape;
}

std::string python_escape(char32_t code) {
    if (code < 0x100) return hex_escape("\\x", code, 2);
    return code < 0x10000 ? hex_escape("\\u", code, 4) : hex_escape("\\U", code, 8);
}

}  // namespace reprise::jinja
