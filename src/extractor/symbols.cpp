#include "extractor/symbols.h"

#include <unicode/unistr.h>

#include <cstdint>

#include "base/strings.h"

namespace reprise::extractor {
namespace {

// Adobe's Symbol, from 0x20 and from 0xA0.
constexpr std::u16string_view kSymbolLow =
    u" !∀#∃%&∋()∗+,−./0123456789:;<=>?"
    u"≅ΑΒΧΔΕΦΓΗΙϑΚΛΜΝΟΠΘΡΣΤΥςΩΞΨΖ[∴]⊥_"
    u"‾αβχδεφγηιϕκλμνοπθρστυϖωξψζ{|}∼\uFFFD";
constexpr std::u16string_view kSymbolHigh =
    u"€ϒ′≤⁄∞ƒ♣♦♥♠↔←↑→↓°±″≥×∝∂•÷≠≡≈…⏐⎯↵"
    u"ℵℑℜ℘⊗⊕∅∩∪⊃⊇⊄⊂⊆∈∉∠∇®©™∏√⋅¬∧∨⇔⇐⇑⇒⇓"
    u"◊⟨®©™∑⎛⎜⎝⎡⎢⎣⎧⎨⎩⎪\uFFFD⟩∫⌠⎮⌡⎞⎟⎠⎤⎥⎦⎫⎬⎭\uFFFD";
static_assert(kSymbolLow.size() == 0x60 && kSymbolHigh.size() == 0x60);

// Of the Wingdings, those that are used as ticks, boxes, arrows and bullets: each code, then its sign.
constexpr std::u16string_view kWingdings =
    u"  (☎*✉J☺L☹l●n■o☐p☐q☐r☐u◆v❖x☒\x9F•§▪¨☐Ø➢ß←à→á↑â↓ç←è→é↑ê↓ð⇨û✗ü✓ý☒þ☑";
constexpr std::u16string_view kWingdings2 = u"  *☐O✗P✓Q☒R☑S☒T☒£☐";

char16_t sign_in(std::string_view font, uint8_t code) {
    if (font.contains("wingdings")) {
        const std::u16string_view pairs = font.ends_with('2') ? kWingdings2 : kWingdings;
        const size_t at = font.ends_with('3') ? std::u16string_view::npos : pairs.find(code);
        return at == std::u16string_view::npos ? u'\uFFFD' : pairs[at + 1];
    }
    if (code >= 0xA0) return kSymbolHigh[code - 0xA0];
    return code < 0x80 ? kSymbolLow[code - 0x20] : u'\uFFFD';
}

std::string resolve_codes(const std::string& font, std::string_view text, bool includes_letters) {
    if (!font.contains("symbol") && !font.contains("wingdings")) return std::string(text);
    icu::UnicodeString units = icu::UnicodeString::fromUTF8(text);
    for (int32_t i = 0; i < units.length(); ++i) {
        const auto code = static_cast<uint8_t>(units[i]);
        const int page = units[i] - code;
        if (code >= ' ' && (page == 0xF000 || (page == 0 && includes_letters)))
            units.setCharAt(i, sign_in(font, code));
    }
    std::string shown;
    return units.toUTF8String(shown);
}

}  // namespace

std::string shown_in(std::string_view font, std::string_view text) {
    // Others, such as Segoe UI Symbol, have letters of their own.
    const std::string name = in_lower_case(font);
    return resolve_codes(name, text, name == "symbol" || name.starts_with("wingdings"));
}

std::string with_private_codes_resolved(std::string_view font, std::string_view text) {
    return resolve_codes(in_lower_case(font), text, /*includes_letters=*/false);
}

std::string character(char32_t code) {
    std::string text;
    return icu::UnicodeString(static_cast<UChar32>(code)).toUTF8String(text);
}

}  // namespace reprise::extractor
