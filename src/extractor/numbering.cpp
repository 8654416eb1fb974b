#include "extractor/numbering.h"

#include <fmt/format.h>
#include <unicode/numfmt.h>
#include <unicode/rbnf.h>

#include <algorithm>
#include <map>
#include <memory>
#include <utility>

#include "base/strings.h"
#include "extractor/symbols.h"

namespace reprise::extractor {
namespace {

/// After the last letter comes the first one twice.
constexpr auto kAlphabets = std::to_array<std::pair<std::string_view, std::u16string_view>>({
    {"a", u"abcdefghijklmnopqrstuvwxyz"},
    {"lowerLetter", u"abcdefghijklmnopqrstuvwxyz"},
    {"A", u"ABCDEFGHIJKLMNOPQRSTUVWXYZ"},
    {"upperLetter", u"ABCDEFGHIJKLMNOPQRSTUVWXYZ"},
    {"russianLower", u"абвгдежзиклмнопрстуфхцчшщыэюя"},
    {"russianUpper", u"АБВГДЕЖЗИКЛМНОПРСТУФХЦЧШЩЫЭЮЯ"},
    {"ganada", u"가나다라마바사아자차카타파하"},
    {"aiueoFullWidth", u"アイウエオカキクケコサシスセソタチツテトナニヌネノ"},
    {"decimalEnclosedCircle", u"①②③④⑤⑥⑦⑧⑨⑩⑪⑫⑬⑭⑮⑯⑰⑱⑲⑳"},
});

/// The numbering systems of ICU.
constexpr auto kNumberingSystems = std::to_array<std::pair<std::string_view, const char*>>({
    {"i", "romanlow"},
    {"lowerRoman", "romanlow"},
    {"I", "roman"},
    {"upperRoman", "roman"},
    {"chineseCounting", "hans"},
    {"chineseCountingThousand", "hans"},
    {"taiwaneseCountingThousand", "hant"},
    {"japaneseCounting", "jpan"},
    {"decimalFullWidth", "fullwide"},
});

/// Null for plain digits.
std::unique_ptr<icu::NumberFormat> make_formatter(std::string_view format) {
    UErrorCode status = U_ZERO_ERROR;
    if (format == "ordinal" || format == "cardinalText") {
        return std::make_unique<icu::RuleBasedNumberFormat>(
            format == "ordinal" ? icu::URBNF_ORDINAL : icu::URBNF_SPELLOUT, icu::Locale::getEnglish(),
            status);
    }
    for (const auto& [name, system] : kNumberingSystems) {
        if (name != format) continue;
        const icu::Locale locale(fmt::format("en@numbers={}", system).c_str());
        return std::unique_ptr<icu::NumberFormat>(icu::NumberFormat::createInstance(locale, status));
    }
    return nullptr;
}

}  // namespace

std::string format_number(int number, std::string_view format) {
    if (format.empty() || format == "none") return {};
    if (format == "decimalZero") return fmt::format("{:02}", number);
    std::string text;
    for (const auto& [name, letters] : kAlphabets) {
        if (name != format || number < 1 || number > 1000) continue;
        const auto index = static_cast<size_t>(number - 1);
        for (size_t i = 0; i <= index / letters.size(); ++i)
            text += character(letters[index % letters.size()]);
        return text;
    }
    static std::map<std::string, std::unique_ptr<icu::NumberFormat>> formatters;  // They are slow to make.
    const auto [entry, is_new] = formatters.try_emplace(std::string(format));
    if (is_new) entry->second = make_formatter(format);
    if (!entry->second) return fmt::to_string(number);
    icu::UnicodeString written;
    return entry->second->format(number, written).toUTF8String(text);
}

int first_number(std::string_view written, int usual) {
    constexpr int kLargest = 1'000'000'000;
    return std::clamp(parse_number<int>(written, 10).value_or(usual), -kLargest, kLargest);
}

}  // namespace reprise::extractor
