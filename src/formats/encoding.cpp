#include "formats/encoding.h"

#include <fmt/format.h>
#include <unicode/ucnv.h>
#include <unicode/ucsdet.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cstdint>
#include <ranges>
#include <utility>

#include "base/strings.h"
#include "base/utf8.h"
#include "formats/extraction.h"

namespace reprise::formats {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view kUtf8Mark = "\uFEFF";

/// Programs write the first name, and mean the second.
constexpr auto kSupersets = std::to_array<std::pair<const char*, const char*>>({
    {"us-ascii", "windows-1252"},
    {"iso-8859-1", "windows-1252"},
    {"latin1", "windows-1252"},
    {"iso-8859-9", "windows-1254"},
    {"tis-620", "windows-874"},
    {"gb2312", "gb18030"},
    {"gbk", "gb18030"},
    {"euc-kr", "windows-949"},

    {"cp949", "windows-949"},
    {"ks_c_5601-1987", "windows-949"},
});

/// Null if there is none. It stops at bytes that are not valid.
icu::LocalUConverterPointer open_converter(std::string_view encoding) {
    std::string name(encoding);
    // ICU would take other characters as options, or as the path of a file.
    const auto is_plain = [](unsigned char byte) {
        return std::isalnum(byte) != 0 || "-_:"sv.contains(static_cast<char>(byte));
    };
    if (name.empty() || name.size() >= UCNV_MAX_CONVERTER_NAME_LENGTH || !std::ranges::all_of(name, is_plain))
        return icu::LocalUConverterPointer();
    for (const auto& [written, meant] : kSupersets) {
        if (ucnv_compareNames(name.c_str(), written) == 0) name = meant;
    }
    UErrorCode status = U_ZERO_ERROR;
    icu::LocalUConverterPointer converter(ucnv_open(name.c_str(), &status));
    ucnv_setToUCallBack(converter.getAlias(), UCNV_TO_U_CALLBACK_STOP, nullptr, nullptr, nullptr, &status);
    return converter;
}

bool is_wide(std::string_view encoding) {
    const std::string name = in_lower_case(encoding);
    return name.starts_with("utf") && (name.contains("16") || name.contains("32"));
}

/// An empty string if ICU is unsure.
std::string detect(std::string_view bytes) {
    constexpr int32_t kMinConfidence = 75;  // Of 100. docs/formats.md says what it costs.
    UErrorCode status = U_ZERO_ERROR;
    const icu::LocalUCharsetDetectorPointer detector(ucsdet_open(&status));
    ucsdet_setText(detector.getAlias(), bytes.data(), static_cast<int32_t>(bytes.size()), &status);
    const UCharsetMatch* match = ucsdet_detect(detector.getAlias(), &status);
    if (match == nullptr || ucsdet_getConfidence(match, &status) < kMinConfidence) return {};
    // Any table of small numbers is valid UTF-32.
    const std::string name = ucsdet_getName(match, &status);
    return name.starts_with("UTF-32") ? "" : name;
}

/// The number of the first line that is not UTF-8, or 0. A log may have cut a character at a line's end, but
/// a lone byte from 0xE0 there is more likely a letter of an older encoding, as in `café`.
size_t first_line_beyond_utf8(std::string_view bytes) {
    for (size_t number = 1; const auto part : std::views::split(bytes, '\n')) {
        std::string_view line(part);
        line = line.substr(0, line.find_last_not_of("\r\0"sv) + 1);
        const size_t cut = utf8::unfinished_tail(line);
        line.remove_suffix(cut);
        const bool is_letter = cut == 1 && static_cast<uint8_t>(part[std::ssize(line)]) >= 0xE0 &&
                               std::ranges::all_of(line, [](uint8_t byte) { return byte < 0x80; });
        if (is_letter || !utf8::is_valid(line)) return number;
        ++number;
    }
    return 0;
}

/// An empty string if it is in doubt.
std::string encoding_of(std::string_view bytes, std::string_view named) {
    UErrorCode status = U_ZERO_ERROR;
    const std::string head(bytes.substr(0, 32));
    const char* marked =
        ucnv_detectUnicodeSignature(head.c_str(), static_cast<int32_t>(head.size()), nullptr, &status);
    if (marked != nullptr && is_wide(marked)) return marked;
    // ISO-2022, which names itself by its escapes, and UTF-16 can be valid UTF-8 too.
    const bool is_utf8 = first_line_beyond_utf8(bytes) == 0;
    if (is_utf8 && bytes.contains("\x1B$B")) return "ISO-2022-JP-2";
    if (is_utf8 && bytes.contains("\x1B$)C")) return "ISO-2022-KR";
    if (head.contains('\0')) {
        const std::string name = is_wide(named) ? std::string(named) : detect(bytes);
        if (is_wide(name)) return name;
    }
    if (is_utf8) return "UTF-8";
    return named.empty() ? detect(bytes) : std::string(named);
}

/// A crash or a rotation leaves a run of NULs in a log, which ends its line. A single one becomes a space.
void remove_nuls(std::string& text) {
    size_t size = 0;
    for (size_t at = 0; at < text.size(); ++at) {
        if (text[at] != '\0') {
            text[size++] = text[at];
            continue;
        }
        const size_t first = std::exchange(at, std::min(text.find_first_not_of('\0', at), text.size()) - 1);
        const bool is_within_line =
            size > 0 && text[size - 1] != '\n' && at + 1 < text.size() && !"\r\n"sv.contains(text[at + 1]);
        if (is_within_line) text[size++] = at == first ? ' ' : '\n';
    }
    text.resize(size);
}

}  // namespace

bool is_encoding(std::string_view name) {
    return open_converter(name).getAlias() != nullptr;
}

std::optional<std::string> to_utf8(std::string_view bytes, std::string_view encoding) {
    const icu::LocalUConverterPointer from = open_converter(encoding);
    const icu::LocalUConverterPointer to = open_converter("UTF-8");
    if (from.getAlias() == nullptr) return std::nullopt;
    std::string text;
    std::array<char, 4096> block{};
    std::array<UChar, 1024> pivot{};
    UChar* pivot_read = pivot.data();
    UChar* pivot_written = pivot.data();
    const char* in = bytes.data();
    UErrorCode status = bytes.empty() ? U_ZERO_ERROR : U_BUFFER_OVERFLOW_ERROR;
    while (status == U_BUFFER_OVERFLOW_ERROR) {
        status = U_ZERO_ERROR;
        char* out = block.data();
        ucnv_convertEx(to.getAlias(), from.getAlias(), &out, block.data() + block.size(), &in,
                       bytes.data() + bytes.size(), pivot.data(), &pivot_read, &pivot_written,
                       pivot.data() + pivot.size(), /*reset=*/0, /*flush=*/0, &status);
        text.append(block.data(), out);
    }
    if (status > U_ZERO_ERROR) return std::nullopt;
    if (ucnv_toUCountPending(from.getAlias(), &status) > 0) text += "\uFFFD";
    return text;
}

bool is_binary(std::string_view bytes) {
    // Logs and manuals hold a few control characters; other data is full of them.
    const auto odd = std::ranges::count_if(bytes, [](char byte) {
        return static_cast<uint8_t>(byte) < ' ' && !"\0\b\t\n\v\f\r\x0E\x0F\x1B"sv.contains(byte);
    });
    const auto nuls = std::ranges::count(bytes, '\0');
    if (nuls == 0) return odd > 1 + std::ssize(bytes) / 50;
    constexpr size_t kTarMagicOffset = 257;
    return nuls == std::ssize(bytes) || odd > (std::ssize(bytes) - nuls) / 1000 ||
           bytes.substr(std::min(bytes.size(), kTarMagicOffset)).starts_with("ustar");
}

std::string decode(std::string_view bytes, std::string_view chosen, std::string_view declared) {
    const std::string encoding = encoding_of(bytes, chosen.empty() ? declared : chosen);
    if (!is_wide(encoding) && is_binary(bytes)) refuse_as(NotText::Reason::binary);
    const bool allows_broken = ucnv_compareNames(encoding.c_str(), "UTF-8") == 0 &&
                               (!chosen.empty() || first_line_beyond_utf8(bytes) == 0);
    std::optional<std::string> text = allows_broken ? utf8::repair(bytes) : to_utf8(bytes, encoding);
    if (text ? is_binary(*text) : bytes.contains('\0')) refuse_as(NotText::Reason::binary);
    if (!text) {
        refuse(fmt::format(
            "is not UTF-8 in line {}, and {}: name its encoding with --encoding or the field `encoding`, "
            "such as windows-1252, or save it as UTF-8",
            first_line_beyond_utf8(bytes),
            encoding.empty() ? "what it is cannot be told for sure" : "is not valid as " + encoding));
    }
    if (text->starts_with(kUtf8Mark)) text->erase(0, kUtf8Mark.size());
    remove_nuls(*text);
    return *std::move(text);
}

}  // namespace reprise::formats
