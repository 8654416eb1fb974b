#include "extractor/office/cell_format.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <chrono>
#include <cmath>
#include <cstdint>
#include <utility>
#include <vector>

#include "base/strings.h"

namespace reprise::extractor {
namespace {

constexpr char kLiteral = '"';
constexpr char kGeneral = 'G';
constexpr char kElapsed = '[';
constexpr char kCondition = 'C';
constexpr std::string_view kPlaceholders = "0#?";

/// The format for one kind of number: positive, negative or zero.
struct Section {
    /// In lower case, with kLiteral for each text, kGeneral for `General`, kElapsed before `[h]` and
    /// kCondition for `[>1]`.
    std::string symbols;
    std::vector<std::string> literals;

    [[nodiscard]] bool has_any(std::string_view wanted) const {
        return symbols.find_first_of(wanted) != std::string::npos;
    }

    void add_literal(std::string_view text) {
        symbols += kLiteral;
        literals.emplace_back(text);
    }
};

/// Removes `code` up to and with `end`, and returns what came before that.
std::string_view take_until(std::string_view& code, char end) {
    const std::string_view inside = code.substr(0, code.find(end));
    code.remove_prefix(std::min(inside.size() + 1, code.size()));
    return inside;
}

/// A currency such as `$€-407`, a duration such as `h`, a condition such as `>100`, or a colour.
void add_bracketed(Section& section, std::string_view inside) {
    const std::string lower = in_lower_case(inside);
    if (inside.starts_with('$')) section.add_literal(inside.substr(1, inside.find('-') - 1));
    if (lower.find_first_not_of("hms") == std::string::npos) section.symbols += kElapsed + lower;
    if (inside.find_first_of("<>=") == 0) section.symbols += kCondition;
}

std::vector<Section> parse_sections(std::string_view code) {
    constexpr std::string_view kGeneralWord = "general";
    std::vector<Section> sections(1);
    while (!code.empty()) {
        Section& section = sections.back();
        if (in_lower_case(code.substr(0, kGeneralWord.size())) == kGeneralWord) {
            section.symbols += kGeneral;
            code.remove_prefix(kGeneralWord.size());
            continue;
        }
        const auto symbol = static_cast<char>(std::tolower(static_cast<unsigned char>(code.front())));
        code.remove_prefix(1);
        if (symbol == ';') {
            sections.emplace_back();
        } else if (symbol == '"') {
            section.add_literal(take_until(code, '"'));
        } else if (symbol == '[') {
            add_bracketed(section, take_until(code, ']'));
        } else if (std::string_view("\\_*").contains(symbol)) {
            // The next character is a text, or only makes room.
            size_t size = std::min(1UZ, code.size());
            while (size < code.size() && (static_cast<uint8_t>(code[size]) & 0xC0U) == 0x80) ++size;
            if (symbol == '\\') section.add_literal(code.substr(0, size));
            code.remove_prefix(size);
        } else {
            section.symbols += symbol;
        }
    }
    return sections;
}

std::string in_general_format(double value) {
    return fmt::format("{:.15g}", value);  // Excel keeps no more digits.
}

std::string format_date(double value, const Section& section, bool counts_from_1904) {
    namespace chrono = std::chrono;
    constexpr int64_t kSecondsPerDay = 86'400;
    constexpr double kLastDay = 2'958'465;
    if (value < 0 || value > kLastDay) return in_general_format(value);
    const bool has_milliseconds = section.symbols.contains("s.0");
    const int64_t milliseconds = std::llround(value * kSecondsPerDay * 1000);
    const int64_t seconds = (milliseconds + (has_milliseconds ? 0 : 500)) / 1000;
    const int64_t days = seconds / kSecondsPerDay;
    const bool is_duration = section.symbols.contains(kElapsed);
    const bool has_time = is_duration || section.has_any("hs");

    std::string text;
    if (section.has_any("yd") || !has_time) {
        // Excel counts a 29 February 1900.
        const chrono::sys_days first =
            counts_from_1904 ? chrono::year(1904) / 1 / 1 : chrono::year(1899) / 12 / (days < 61 ? 31 : 30);
        const chrono::year_month_day date(first + chrono::days(days));
        text = fmt::format("{:04}-{:02}", int{date.year()}, unsigned{date.month()});
        if (section.has_any("d")) text += fmt::format("-{:02}", unsigned{date.day()});
    }
    if (!has_time) return text;
    const int64_t clock = is_duration ? seconds : seconds % kSecondsPerDay;
    text += fmt::format("{}{:02}:{:02}", text.empty() ? "" : " ", clock / 3600, clock / 60 % 60);
    if (section.has_any("s")) text += fmt::format(":{:02}", clock % 60);
    return has_milliseconds ? fmt::format("{}.{:03}", text, milliseconds % 1000) : text;
}

/// The digits of a number as a section rounds it, handed out to its placeholders from the left.
class Digits {
public:
    Digits(double value, std::string_view symbols) {
        const auto count = [](std::string_view part) {
            return static_cast<size_t>(
                std::ranges::count_if(part, [](char symbol) { return kPlaceholders.contains(symbol); }));
        };
        const size_t point = std::min(symbols.find('.'), symbols.size());
        places_left_ = count(symbols.substr(0, point));
        const size_t decimals = std::min(count(symbols.substr(point)), 30UZ);
        if (symbols.contains('%')) value *= 100;
        // Each comma after the last digit stands for a thousand.
        for (size_t at = symbols.find_last_of(kPlaceholders) + 1; at < symbols.size() && symbols[at] == ',';
             ++at)
            value /= 1000;
        // A half is rounded up, also where the nearest double lies just below it.
        whole_ = fmt::format("{:.{}f}", std::nextafter(std::nextafter(value, INFINITY), INFINITY), decimals);
        if (decimals == 0) return;
        fraction_ = whole_.substr(whole_.size() - decimals);
        whole_.resize(whole_.size() - decimals - 1);
        const auto required = static_cast<size_t>(std::ranges::count(symbols.substr(point), '0'));
        fraction_.erase(std::max(fraction_.find_last_not_of('0') + 1, std::min(required, decimals)));
    }

    /// What stands at a placeholder or at the decimal point.
    std::string take(char symbol) {
        if (symbol == '.') {
            places_left_ = 0;
            return std::exchange(whole_, {}) + (fraction_.empty() ? "" : '.' + std::exchange(fraction_, {}));
        }
        if (places_left_ == 0) return {};
        if (whole_.size() <= --places_left_) return symbol == '0' ? "0" : "";
        const size_t count = whole_.size() - places_left_;
        const std::string digits = std::exchange(whole_, whole_.substr(count)).substr(0, count);
        // Accountants' formats show a zero as `"-"??`.
        return symbol == '?' && digits == "0" && places_left_ == 0 && fraction_.empty() ? "" : digits;
    }

private:
    std::string whole_;
    std::string fraction_;
    size_t places_left_ = 0;
};

std::string fill_in(double value, const Section& section) {
    Digits digits(value, section.symbols);
    std::string text;
    auto literal = section.literals.begin();
    for (const char symbol : section.symbols) {
        if (symbol == kLiteral) {
            text += *literal++;
        } else if (symbol == kGeneral || symbol == '@') {
            text += in_general_format(value);
        } else if (symbol == '.' || kPlaceholders.contains(symbol)) {
            text += digits.take(symbol);
        } else if (symbol != ',') {
            text += symbol;
        }
    }
    return text;
}

}  // namespace

std::string_view built_in_format(unsigned id) {
    if (id == 1 || id == 3 || id == 37 || id == 38) return "0";
    if (id == 2 || id == 4 || id == 39 || id == 40) return "0.00";
    if (id == 9 || id == 10) return id == 9 ? "0%" : "0.00%";
    if (id == 17) return "ym";
    if (id == 18 || id == 20 || id == 32) return "hm";
    if (id == 19 || id == 21 || id == 33 || id == 45) return "hms";
    if (id == 47) return "hms.0";
    if (id == 22) return "ymd hm";
    if (id == 46) return "[h]ms";
    const bool is_date = (id >= 14 && id <= 16) || (id >= 27 && id <= 36) || (id >= 50 && id <= 58);
    return is_date ? "ymd" : "";
}

std::string format_cell(double value, std::string_view code, bool counts_from_1904) {
    if (code.empty() || !std::isfinite(value)) return in_general_format(value);
    const std::vector<Section> sections = parse_sections(code);
    if (sections.front().has_any("ymdhs")) return format_date(value, sections.front(), counts_from_1904);
    // Conditions, exponents and fractions: the plain number says the same.
    if (sections.front().has_any(std::string{kCondition, 'e', '/'})) return in_general_format(value);
    if (value >= 0) return fill_in(value, sections[value == 0 && sections.size() > 2 ? 2 : 0]);
    // Red alone may stand for the sign.
    const std::string text = fill_in(-value, sections[sections.size() > 1 ? 1 : 0]);
    return text.empty() || (sections.size() > 1 && text.find_first_of("-(") != std::string::npos)
               ? text
               : '-' + text;
}

}  // namespace reprise::extractor
