#include "chat/jinja/syntax/lexer.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <optional>
#include <utility>

#include "chat/jinja/characters.h"
#include "chat/jinja/errors.h"
#include "chat/jinja/strings.h"

namespace reprise::jinja {
namespace {

using Type = Lexeme::Type;

constexpr std::string_view kDigits = "0123456789";
constexpr std::string_view kOpeners = "([{";
constexpr std::string_view kClosers = ")]}";

// Jinja reads every line ending as "\n", and drops the last.
std::string normalize(std::string_view source) {
    std::string normal;
    for (size_t index = 0; index < source.size(); ++index) {
        if (!source.substr(index).starts_with("\r\n")) normal += source[index] == '\r' ? '\n' : source[index];
    }
    if (normal.ends_with('\n')) normal.pop_back();
    return normal;
}

bool skip(std::string_view& rest, std::string_view prefix) {
    if (!rest.starts_with(prefix)) return false;
    rest.remove_prefix(prefix.size());
    return true;
}

// Skips the end of a tag, with the white space that it removes.
bool skip_closer(std::string_view& rest, std::string_view closer, bool trims_newline) {
    const bool has_sign = rest.starts_with('-') || (rest.starts_with('+') && closer != "}}");
    const char sign = has_sign ? rest.front() : '\0';
    if (!rest.substr(has_sign ? 1 : 0).starts_with(closer)) return false;
    rest.remove_prefix(closer.size() + (has_sign ? 1 : 0));
    if (sign == '-') rest = strip(rest, Side::left);
    if (!has_sign && trims_newline) skip(rest, "\n");
    return true;
}

// What follows a tag that holds only `word`, if `rest` starts with one.
std::optional<std::string_view> after_bare_tag(std::string_view rest, std::string_view word,
                                               bool trims_newline) {
    if (!skip(rest, "{%-") && !skip(rest, "{%+") && !skip(rest, "{%")) return std::nullopt;
    rest = strip(rest, Side::left);
    if (!skip(rest, word)) return std::nullopt;
    rest = strip(rest, Side::left);
    return skip_closer(rest, "%}", trims_newline) ? std::optional(rest) : std::nullopt;
}

class Lexer {
public:
    explicit Lexer(std::string_view source) : source_(source), rest_(source) {}

    std::vector<Lexeme> run() {
        while (!rest_.empty()) {
            size_t tag = rest_.find('{');
            while (tag != kAbsent && !is_at(tag + 1, "{%#")) tag = rest_.find('{', tag + 1);
            scan_data(std::min(tag, rest_.size()));
            if (!rest_.empty()) scan_tag();
        }
        add(Type::end, 0);
        return std::move(lexemes_);
    }

private:
    [[nodiscard]] size_t offset() const { return source_.size() - rest_.size(); }

    [[nodiscard]] bool is_at(size_t index, std::string_view choices) const {
        return index < rest_.size() && choices.contains(rest_[index]);
    }

    uint32_t line() {
        line_ += std::ranges::count(source_.substr(counted_, offset() - counted_), '\n');
        counted_ = offset();
        return line_;
    }

    void add(Type type, size_t size) {
        lexemes_.push_back({type, line(), std::string(rest_.substr(0, size))});
        rest_.remove_prefix(size);
    }

    // `size` bytes, which reach to a tag or to the end.
    void scan_data(size_t size) {
        std::string_view data = rest_.substr(0, size);
        if (is_at(size + 2, "-")) {
            data = strip(data, Side::right);
        } else if (is_at(size + 1, "%#") && !is_at(size + 2, "+")) {
            const size_t last_line = data.rfind('\n') + 1;  // 0 if there is only one.
            const size_t start = offset() + last_line;
            const bool starts_line = start == 0 || source_[start - 1] == '\n';
            if (starts_line && strip(data.substr(last_line), Side::left).empty())
                data = data.substr(0, last_line);
        }
        if (!data.empty()) add(Type::data, data.size());
        rest_.remove_prefix(size - data.size());
    }

    void scan_tag() {
        const uint32_t first_line = line();
        if (const auto body = after_bare_tag(rest_, "raw", false)) {
            rest_ = *body;
            scan_raw(first_line);
            return;
        }
        const char kind = rest_[1];
        if (kind == '#') {
            rest_.remove_prefix(2);
        } else {
            add(Type::sign, 2);
        }
        if (is_at(0, "-+")) rest_.remove_prefix(1);
        if (kind == '#') {
            skip_comment(first_line);
        } else {
            scan_code(kind == '%' ? "%}" : "}}", first_line);
        }
    }

    void scan_raw(uint32_t first_line) {
        for (size_t tag = rest_.find("{%"); tag != kAbsent; tag = rest_.find("{%", tag + 1)) {
            if (const auto after = after_bare_tag(rest_.substr(tag), "endraw", true)) {
                scan_data(tag);
                rest_ = *after;
                return;
            }
        }
        fail_at(first_line, "'raw' has no 'endraw'");
    }

    void skip_comment(uint32_t first_line) {
        const size_t end = rest_.find("#}");
        if (end == kAbsent) fail_at(first_line, "a comment is never closed");
        rest_.remove_prefix(end > 0 && is_at(end - 1, "-+") ? end - 1 : end);
        skip_closer(rest_, "#}", true);
    }

    void scan_code(std::string_view closer, uint32_t first_line) {
        while (true) {
            rest_ = strip(rest_, Side::left);
            if (rest_.empty())
                fail_at(first_line, "a tag is never closed with '" + std::string(closer) + "'");
            const uint32_t last_line = line();
            if (brackets_.empty() && skip_closer(rest_, closer, closer == "%}")) {
                lexemes_.push_back({Type::sign, last_line, std::string(closer)});
                return;
            }
            if (is_at(0, kDigits)) {
                scan_number();
            } else if (is_at(0, "'\"")) {
                scan_string();
            } else if (const size_t size = measure_name(); size > 0) {
                add(Type::name, size);
            } else {
                scan_sign();
            }
        }
    }

    [[nodiscard]] size_t measure_name() const {
        size_t end = 0;
        while (end < rest_.size()) {
            const auto [code, size] = character_at(rest_, end);
            if (code != '_' && !is_alphanumeric(code)) break;
            end += size;
        }
        return end;
    }

    [[nodiscard]] size_t end_of_digits(size_t index, std::string_view digits = kDigits) const {
        while (is_at(index, digits) || (is_at(index, "_") && is_at(index + 1, digits))) ++index;
        return index;
    }

    void scan_number() {
        if (is_at(0, "0") && is_at(1, "bBoOxX")) {
            if (const size_t end = end_of_digits(2, is_at(1, "xX") ? "0123456789abcdefABCDEF" : kDigits);
                end > 2) {
                add(Type::integer, end);
                return;
            }
        }
        const size_t whole = end_of_digits(0);
        size_t end = whole;
        if (source_[offset() - 1] != '.') {  // In `rows.0.1`, both are indices.
            if (is_at(end, ".") && is_at(end + 1, kDigits)) end = end_of_digits(end + 1);
            const size_t exponent = end + (is_at(end + 1, "+-") ? 2 : 1);
            if (is_at(end, "eE") && is_at(exponent, kDigits)) end = end_of_digits(exponent);
        }
        add(end == whole ? Type::integer : Type::floating, end);
    }

    void scan_string() {
        Lexeme string{Type::string, line(), {}};
        const std::string_view quote = rest_.substr(0, 1);
        rest_.remove_prefix(1);
        while (!skip(rest_, quote)) {
            if (rest_.size() < 2) fail_at(string.line, "a string is never closed");
            if (skip(rest_, "\\")) {
                string.text += scan_escape();
            } else {
                string.text += rest_.front();
                rest_.remove_prefix(1);
            }
        }
        lexemes_.push_back(std::move(string));
    }

    std::string scan_escape() {
        if (skip(rest_, "\n")) return "";
        if (skip(rest_, "x")) return scan_code_point(2, 16);
        if (skip(rest_, "u")) return scan_code_point(4, 16);
        if (skip(rest_, "U")) return scan_code_point(8, 16);
        size_t octal_digits = 0;
        while (octal_digits < 3 && is_at(octal_digits, "01234567")) ++octal_digits;
        if (octal_digits > 0) return scan_code_point(octal_digits, 8);
        const size_t known = std::string_view("\\'\"abfnrtv").find(rest_.front());
        if (known == kAbsent) return "\\";
        rest_.remove_prefix(1);
        return {"\\'\"\a\b\f\n\r\t\v"[known]};
    }

    std::string scan_code_point(size_t digits, int base) {
        uint32_t code = 0;
        const std::string numeral(rest_.substr(0, digits));
        const char* const end =
            std::from_chars(numeral.data(), numeral.data() + numeral.size(), code, base).ptr;
        if (std::cmp_not_equal(end - numeral.data(), digits)) {
            fail_at(line(), "an escape in a string has too few digits");
        }
        rest_.remove_prefix(digits);
        return encode(code);
    }

    void scan_sign() {
        static constexpr std::array<std::string_view, 6> kPairs{"//", "**", "==", "!=", "<=", ">="};
        if (std::ranges::contains(kPairs, rest_.substr(0, 2))) {
            add(Type::sign, 2);
            return;
        }
        if (is_at(0, kOpeners)) {
            brackets_ += kClosers[kOpeners.find(rest_.front())];
        } else if (brackets_.ends_with(rest_.front())) {
            brackets_.pop_back();
        } else if (!is_at(0, "+-/*%~<>=.:|,")) {
            const std::string wanted =
                brackets_.empty() ? "" : std::string(" before '") + brackets_.back() + "'";
            fail_at(line(), "unexpected '" + encode(character_at(rest_, 0).code) + "'" + wanted);
        }
        add(Type::sign, 1);
    }

    std::string_view source_;
    std::string_view rest_;
    std::vector<Lexeme> lexemes_;
    /// The closing brackets that are still expected. A tag cannot end inside brackets.
    std::string brackets_;
    /// The line of the offset `counted_`.
    uint32_t line_ = 1;
    size_t counted_ = 0;
};

}  // namespace

std::vector<Lexeme> scan(std::string_view source) {
    const std::string normal = normalize(source);
    return Lexer(normal).run();
}

}  // namespace reprise::jinja
