#include "documents/text.h"

#include <iconv.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <format>
#include <memory>
#include <optional>

#include "core/error.h"
#include "core/file.h"
#include "core/utf8.h"

namespace reprise::documents {
namespace {

using namespace std::string_view_literals;

/// What a file's first bytes say of it.
struct Signature {
    std::string_view start;
    const char* meaning;
};

// UTF-32's little-endian mark starts with UTF-16's, so it comes first.
constexpr auto kByteOrderMarks = std::to_array<Signature>({
    {"\xEF\xBB\xBF"sv, "UTF-8"},
    {"\xFF\xFE\0\0"sv, "UTF-32LE"},
    {"\0\0\xFE\xFF"sv, "UTF-32BE"},
    {"\xFF\xFE"sv, "UTF-16LE"},
    {"\xFE\xFF"sv, "UTF-16BE"},
});

constexpr auto kContainers = std::to_array<Signature>({
    {"%PDF-"sv, "a PDF file"},
    {"PK\3\4"sv, "a ZIP archive or an office file"},
});

[[noreturn]] void refuse(std::string_view name, std::string_view problem) {
    throw Error(Fault::invalid, std::format("{} {}", name, problem));
}

bool is_high(char byte) {
    return static_cast<uint8_t>(byte) >= 0x80;
}

/// Logs and manuals hold a few control characters; other data is full of them.
bool is_binary(std::string_view bytes) {
    const auto odd = std::ranges::count_if(bytes, [](char byte) {
        return static_cast<uint8_t>(byte) < ' ' && !"\b\t\n\v\f\r\x1B"sv.contains(byte);
    });
    return bytes.contains('\0') || odd > 1 + std::ssize(bytes) / 50;
}

/// In UTF-16, ASCII leaves a zero in every other byte.
const char* unmarked_utf16(std::string_view bytes) {
    std::array<size_t, 2> zeros{};
    for (size_t i = 0; i < bytes.size(); ++i) zeros.at(i % 2) += bytes[i] == '\0' ? 1 : 0;
    if (bytes.size() % 2 != 0 || std::ranges::max(zeros) * 16 <= bytes.size()) return nullptr;
    if (zeros[1] > zeros[0] * 16) return "UTF-16LE";
    return zeros[0] > zeros[1] * 16 ? "UTF-16BE" : nullptr;
}

/// Nothing if `bytes` are not valid in `encoding`.
std::optional<std::string> to_utf8(std::string_view bytes, const char* encoding) {
    iconv_t opened = iconv_open("UTF-8", encoding);
    if (reinterpret_cast<intptr_t>(opened) == -1) {
        throw Error(Fault::internal, std::format("cannot convert from {}: {}", encoding, errno_text()));
    }
    const std::unique_ptr<void, int (*)(iconv_t)> converter(opened, iconv_close);
    std::string input(bytes);
    std::string text(bytes.size() * 3, '\0');
    char* in = input.data();
    char* out = text.data();
    size_t in_left = input.size();
    size_t out_left = text.size();
    iconv(converter.get(), &in, &in_left, &out, &out_left);
    if (in_left > 0) return std::nullopt;
    text.resize(text.size() - out_left);
    return text;
}

/// Almost any bytes are valid Windows-1252, so rule out what would be misread as it.
std::string from_windows_1252(std::string_view bytes, std::string_view name) {
    const std::string repaired = utf8::repair(bytes);
    ptrdiff_t faults = 0;
    for (size_t at = 0; (at = repaired.find("\uFFFD", at)) != std::string::npos; ++at) ++faults;
    const auto starts =
        std::ranges::count_if(repaired, [](char byte) { return static_cast<uint8_t>(byte) >= 0xC0; });
    if (starts - faults >= faults) {
        const auto line = 1 + std::count(bytes.begin(), std::ranges::mismatch(bytes, repaired).in1, '\n');
        refuse(name, std::format("is UTF-8 with a broken character in line {}: repair that line", line));
    }
    // Western languages use accents sparingly; the old encodings of other scripts hold little else.
    const bool is_western = std::ranges::count_if(bytes, is_high) <= 4 + std::ssize(bytes) / 3;
    std::optional<std::string> text = is_western ? to_utf8(bytes, "CP1252") : std::nullopt;
    if (!text) refuse(name, "is not in UTF-8, UTF-16 or Windows-1252: save it as UTF-8");
    return *std::move(text);
}

std::string decode(std::string_view bytes, std::string_view name) {
    for (const auto& [start, kind] : kContainers) {
        if (bytes.starts_with(start))
            refuse(name, std::format("is {}, not text: export its text first", kind));
    }
    for (const auto& [mark, encoding] : kByteOrderMarks) {
        if (!bytes.starts_with(mark)) continue;
        std::optional<std::string> text = to_utf8(bytes.substr(mark.size()), encoding);
        if (!text)
            refuse(name, std::format("is marked as {} but is cut short or damaged: save it again", encoding));
        return *std::move(text);
    }
    if (const char* encoding = unmarked_utf16(bytes)) {
        if (std::optional<std::string> text = to_utf8(bytes, encoding)) return *std::move(text);
    }
    // A binary file is better refused as that than for its encoding.
    return utf8::is_valid(bytes) || is_binary(bytes) ? std::string(bytes) : from_windows_1252(bytes, name);
}

std::string with_line_feeds(std::string_view text) {
    std::string lines;
    lines.reserve(text.size() + 1);
    for (char previous = '\0'; const char byte : text) {
        if (byte != '\n' || previous != '\r') lines += byte == '\r' ? '\n' : byte;
        previous = byte;
    }
    if (!lines.ends_with('\n')) lines += '\n';
    return lines;
}

}  // namespace

std::string decode_text(std::string_view bytes, std::string_view name) {
    const std::string text = decode(bytes, name);
    if (is_binary(text)) refuse(name, "is binary data, not text: give a plain text file");
    if (text.find_first_not_of(" \t\n\r") == std::string::npos)
        refuse(name, "is empty: give a file with text in it");
    return with_line_feeds(text);
}

std::string read_text(const std::filesystem::path& path) {
    File file = File::open(path);
    std::string bytes;
    std::string block(64 * 1024UZ, '\0');
    while (const size_t count = file.read(std::as_writable_bytes(std::span(block)))) {
        bytes.append(block, 0, count);
        if (bytes.size() > kMaxFileBytes) {
            refuse(path.string(),
                   std::format("is larger than {} MiB: give a part of it", kMaxFileBytes / kMiB));
        }
    }
    return decode_text(bytes, path.string());
}

}  // namespace reprise::documents
