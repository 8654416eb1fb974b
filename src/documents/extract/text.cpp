#include "documents/extract/text.h"

#include <fmt/format.h>
#include <iconv.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdint>
#include <memory>
#include <optional>

#include "base/error.h"
#include "base/os/file.h"
#include "base/strings.h"
#include "base/utf8.h"
#include "documents/extract/formats.h"

namespace reprise::documents {
namespace {

using namespace std::string_view_literals;

/// Magic bytes at the start of a file, and what they mean.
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

constexpr auto kOtherFormats = std::to_array<Signature>({
    {"\xD0\xCF\x11\xE0"sv, "an old .doc or other office file, or one with a password"},
    {"{\\rtf"sv, "an RTF file"},
});

constexpr std::array kPageExtensions{".html"sv, ".htm"sv, ".xhtml"sv};

/// Such files may start like an HTML page, but their markup is the content.
constexpr std::array kSourceExtensions{".md"sv,    ".markdown"sv, ".php"sv,  ".vue"sv, ".svelte"sv,
                                       ".jinja"sv, ".j2"sv,       ".erb"sv,  ".ejs"sv, ".hbs"sv,
                                       ".jsp"sv,   ".cshtml"sv,   ".twig"sv, ".tmpl"sv};

/// decode_text() puts the file's name before `problem`.
[[noreturn]] void refuse(const std::string& problem) {
    throw Error(ErrorKind::invalid, problem);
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
    if (!bytes.contains('\0')) return nullptr;
    std::array<size_t, 2> zeros{};
    for (size_t i = 0; i < bytes.size(); ++i) zeros.at(i % 2) += bytes[i] == '\0' ? 1 : 0;
    if (bytes.size() % 2 != 0 || std::ranges::max(zeros) * 16 <= bytes.size()) return nullptr;
    if (zeros[1] > zeros[0] * 16) return "UTF-16LE";
    return zeros[0] > zeros[1] * 16 ? "UTF-16BE" : nullptr;
}

/// Nothing if `bytes` are not valid in `encoding`, or that is unknown.
std::optional<std::string> to_utf8(std::string_view bytes, const char* encoding) {
    iconv_t opened = iconv_open("UTF-8", encoding);
    if (reinterpret_cast<intptr_t>(opened) == -1) return std::nullopt;
    const std::unique_ptr<void, int (*)(iconv_t)> converter(opened, iconv_close);
    std::string text;
    std::string block(64 * 1024UZ, '\0');
    char* in = const_cast<char*>(bytes.data());  // It only reads them.
    for (size_t in_left = bytes.size(); in_left > 0;) {
        char* out = block.data();
        size_t out_left = block.size();
        if (iconv(converter.get(), &in, &in_left, &out, &out_left) == SIZE_MAX && errno != E2BIG)
            return std::nullopt;
        text.append(block.data(), out);
    }
    return text;
}

/// Almost any bytes are valid Windows-1252, so rule out what would be misread as it.
std::string from_windows_1252(std::string_view bytes) {
    const std::string repaired = utf8::repair(bytes);
    ptrdiff_t invalid = 0;
    for (size_t at = 0; (at = repaired.find("\uFFFD", at)) != std::string::npos; ++at) ++invalid;
    const auto starts =
        std::ranges::count_if(repaired, [](char byte) { return static_cast<uint8_t>(byte) >= 0xC0; });
    if (starts - invalid >= invalid) {
        const auto line = 1 + std::count(bytes.begin(), std::ranges::mismatch(bytes, repaired).in1, '\n');
        refuse(fmt::format("is UTF-8 with a broken character in line {}: repair that line", line));
    }
    // Western languages use accents sparingly; the old encodings of other scripts hold little else.
    const bool is_western = std::ranges::count_if(bytes, is_high) <= 4 + std::ssize(bytes) / 3;
    std::optional<std::string> text = is_western ? to_utf8(bytes, "CP1252") : std::nullopt;
    if (!text) refuse("is not in UTF-8, UTF-16 or Windows-1252: save it as UTF-8");
    return *std::move(text);
}

/// `declared` is the encoding that the file itself names, if any.
std::string in_utf8(std::string_view bytes, const std::string& declared) {
    for (const auto& [mark, encoding] : kByteOrderMarks) {
        if (!bytes.starts_with(mark)) continue;
        std::optional<std::string> text = to_utf8(bytes.substr(mark.size()), encoding);
        if (!text)
            refuse(fmt::format("is marked as {} but is cut short or damaged: save it again", encoding));
        return *std::move(text);
    }
    if (const char* encoding = unmarked_utf16(bytes)) {
        if (std::optional<std::string> text = to_utf8(bytes, encoding)) return *std::move(text);
    }
    // The caller then reports a binary file as binary, and not as badly encoded.
    if (utf8::is_valid(bytes) || is_binary(bytes)) return std::string(bytes);
    // As browsers do, treat Latin-1 as Windows-1252. A page that declares a UTF but is not valid in it was
    // saved again in another encoding, so its declaration is ignored.
    if (!declared.empty() && !declared.starts_with("utf")) {
        std::optional<std::string> text =
            to_utf8(bytes, declared == "iso-8859-1" ? "CP1252" : declared.c_str());
        if (text) return *std::move(text);
    }
    return from_windows_1252(bytes);
}

bool is_html(std::string_view text, const FileHints& hints) {
    const std::string extension = in_lower_case(std::filesystem::path(hints.filename).extension().native());
    if (std::ranges::contains(kPageExtensions, extension) || hints.media_type.starts_with("text/html"))
        return true;
    return !std::ranges::contains(kSourceExtensions, extension) && opens_as_html(text);
}

constexpr std::string_view kPdfStart = "%PDF-";
constexpr std::string_view kZipStart = "PK\3\4";

std::string extract(std::string_view bytes, const FileHints& hints) {
    if (bytes.starts_with(kPdfStart)) return text_of_pdf(bytes);
    if (bytes.starts_with(kZipStart)) return text_of_docx(bytes);
    for (const auto& [start, kind] : kOtherFormats) {
        if (bytes.starts_with(start)) refuse(fmt::format("is {}: save it as text, .docx or PDF", kind));
    }
    if (bytes.size() > kMaxTextBytes)
        refuse(fmt::format("holds more than {} MiB of text: give a part of it", kMaxTextBytes / kMiB));
    std::string text = in_utf8(bytes, is_html(bytes, hints) ? declared_encoding(bytes) : "");
    if (is_binary(text)) refuse("is binary data, not text: give a file of text, HTML, .docx or PDF");
    if (!is_html(text, hints)) return text;
    text = text_of_html(text);
    if (text.empty())
        refuse("is an HTML page with no text: if a script writes that, save the page from a browser");
    return text;
}

void normalize_line_endings(std::string& text) {
    size_t size = 0;
    for (char previous = '\0'; const char byte : text) {
        if (byte != '\n' || previous != '\r') text[size++] = byte == '\r' ? '\n' : byte;
        previous = byte;
    }
    text.resize(size);
    if (!text.ends_with('\n')) text += '\n';
}

}  // namespace

bool is_container(std::string_view bytes) {
    return bytes.starts_with(kPdfStart) || bytes.starts_with(kZipStart);
}

std::string decode_text(std::string_view bytes, std::string_view name, const FileHints& hints) try {
    if (bytes.size() > kMaxFileBytes)
        refuse(fmt::format("is larger than {} MiB: give a part of it", kMaxFileBytes / kMiB));
    std::string text = extract(bytes, hints);
    if (text.find_first_not_of(" \t\n\r") == std::string::npos)
        refuse("is empty: give a file with text in it");
    normalize_line_endings(text);
    return text;
} catch (const Error& failure) {
    throw Error(failure.kind(), fmt::format("{} {}", name, failure.what()));
}

std::string read_bytes(const std::filesystem::path& path) {
    File file = File::open(path);
    std::string bytes;
    std::string block(64 * 1024UZ, '\0');
    while (const size_t count = file.read(std::as_writable_bytes(std::span(block)))) {
        bytes.append(block, 0, count);
        if (bytes.size() > kMaxFileBytes) break;
    }
    return bytes;
}

std::string read_text(const std::filesystem::path& path) {
    return decode_text(read_bytes(path), path.native(), {.filename = path.native()});
}

}  // namespace reprise::documents
