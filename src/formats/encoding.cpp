#include "formats/encoding.h"

#include <fmt/format.h>
#include <unicode/ucnv.h>
#include <unicode/utf8.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cstdint>
#include <utility>

#include "base/strings.h"
#include "base/utf8.h"
#include "formats/detection.h"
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
    {"uhc", "windows-949"},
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

/// UTF-16 or UTF-32 in some byte order, or an empty string.
std::string wide_encoding(std::string_view bytes, std::string_view named) {
    UErrorCode status = U_ZERO_ERROR;
    const std::string head(bytes.substr(0, 4));
    const char* marked =
        ucnv_detectUnicodeSignature(head.c_str(), static_cast<int32_t>(head.size()), nullptr, &status);
    if (marked != nullptr && is_wide(marked)) return marked;
    if (!bytes.contains('\0')) return {};
    const std::string detected = detect_wide_encoding(bytes);
    return detected.empty() && is_wide(named) ? std::string(named) : detected;
}

/// The characters beyond ASCII, if bytes are taken as UTF-8.
struct Utf8Census {
    size_t whole = 0;
    size_t cut = 0;    ///< As a log has them, where a line or the file reached a limit.
    size_t stray = 0;  ///< Bytes that may be of another encoding.
    size_t first_stray = 0;
};

Utf8Census take_census(std::string_view text) {
    // These start most characters in UTF-8, and end hardly any word in an older encoding.
    constexpr std::string_view kUsualLeads = "\xC2\xC3\xE2\xF0";
    const auto* bytes = reinterpret_cast<const uint8_t*>(text.data());
    Utf8Census census;
    for (size_t end = 0; end < text.size();) {
        const size_t start = end;
        UChar32 character = 0;
        U8_NEXT(bytes, end, text.size(), character);  // NOLINT(bugprone-inc-dec-in-conditions)
        const bool ends_word = end == text.size() || (bytes[end] < 0x80 && std::isalnum(bytes[end]) == 0);
        const bool is_started = end - start > 1 || kUsualLeads.contains(text[start]) || census.whole > 0;
        if (character >= 0) {
            census.whole += character >= 0x80 ? 1 : 0;
        } else if (ends_word && is_started && (end == text.size() || "\r\n.\"\0"sv.contains(text[end]))) {
            ++census.cut;
        } else if (census.stray++ == 0) {
            census.first_stray = start;
        }
    }
    return census;
}

std::string from_bytes(std::string_view bytes, std::string_view chosen, std::string_view declared) {
    if (utf8::is_valid(bytes)) {
        // ISO-2022 needs only seven bits, so it is valid UTF-8 too.
        if (!bytes.contains("\x1B$")) return std::string(bytes);
        const std::string_view named = chosen.empty() ? declared : chosen;
        return (named.contains("2022") ? to_utf8(bytes, named) : detect_and_decode(bytes))
            .value_or(std::string(bytes));
    }
    const Utf8Census census = take_census(bytes);
    const bool is_utf8 = census.stray * 10 <= census.whole && (census.whole > 0 || chosen.empty());
    if (is_utf8 || ucnv_compareNames(std::string(chosen).c_str(), "utf-8") == 0) return utf8::repair(bytes);
    if (!chosen.empty()) {
        if (std::optional<std::string> text = to_utf8(bytes, chosen)) return *std::move(text);
        refuse(fmt::format("is not in {}: name another encoding with --encoding", chosen));
    }
    if (std::optional<std::string> text = is_wide(declared) ? std::nullopt : to_utf8(bytes, declared))
        return *std::move(text);
    if (census.whole >= 2 * census.stray) {
        refuse(fmt::format(
            "is UTF-8 with a broken character in line {}: repair that line, or pass --encoding utf-8",
            1 + std::ranges::count(bytes.substr(0, census.first_stray), '\n')));
    }
    if (std::optional<std::string> text = detect_and_decode(bytes)) return *std::move(text);
    if (bytes.contains('\0')) refuse_as(NotText::Reason::binary);
    refuse(
        "is not in UTF-8, and its encoding cannot be told for sure: name it with --encoding or the field "
        "`encoding`, such as windows-1252, or save the file as UTF-8");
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
    std::optional<std::string> narrowed;
    if (const std::string wide = wide_encoding(bytes, chosen.empty() ? declared : chosen); !wide.empty()) {
        narrowed = to_utf8(bytes, wide);
        if (!narrowed) refuse_as(NotText::Reason::binary);
        bytes = *narrowed;
    }
    if (bytes.starts_with(kUtf8Mark)) bytes.remove_prefix(kUtf8Mark.size());
    if (is_binary(bytes)) refuse_as(NotText::Reason::binary);
    std::string text = from_bytes(bytes, chosen, declared);
    remove_nuls(text);
    return text;
}

}  // namespace reprise::formats
