#include "formats/format.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <optional>

#include "base/strings.h"
#include "formats/encoding.h"
#include "formats/extraction.h"

namespace reprise::formats {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view kWhiteSpace = " \t\n\f\r";
constexpr std::string_view kPdfStart = "%PDF-";
constexpr std::string_view kOldOfficeStart = "\xD0\xCF\x11\xE0";

/// How far into a file its declarations are looked for.
constexpr size_t kHeadBytes = 4096;

constexpr std::array kPictureStarts{"\x89PNG"sv, "\xFF\xD8\xFF"sv, "GIF8"sv,    "II*\0"sv,
                                    "MM\0*"sv,   "BM"sv,           "\0\0\1\0"sv};
constexpr std::array kPictureBrands{"WEBP"sv, "heic"sv, "avif"sv};  // At byte 8.

constexpr std::array kPageExtensions{".html"sv, ".htm"sv, ".xhtml"sv};
constexpr std::array kMailExtensions{".eml"sv, ".mht"sv, ".mhtml"sv};
/// Installers, caches and archives come in the containers of these too.
constexpr std::array kOfficeExtensions{".doc"sv,  ".xls"sv,  ".ppt"sv, ".msg"sv,  ".docx"sv,
                                       ".xlsx"sv, ".pptx"sv, ".odt"sv, ".epub"sv, ""sv};

/// Such files may start like an HTML page, but their markup is the content.
constexpr std::array kSourceExtensions{".md"sv,    ".markdown"sv, ".php"sv,  ".vue"sv, ".svelte"sv,
                                       ".jinja"sv, ".j2"sv,       ".erb"sv,  ".ejs"sv, ".hbs"sv,
                                       ".jsp"sv,   ".cshtml"sv,   ".twig"sv, ".tmpl"sv};

std::string_view without_leading_space(std::string_view text) {
    return text.substr(std::min(text.find_first_not_of(kWhiteSpace), text.size()));
}

/// Viewers accept a PDF whose header is not its first line. But a text may mention that header too.
bool is_pdf(std::string_view bytes) {
    constexpr size_t kSlack = 1024;
    if (without_leading_space(bytes).starts_with(kPdfStart)) return true;
    const std::string_view tail = bytes.substr(bytes.size() - std::min(bytes.size(), 32UZ));
    return bytes.substr(0, kSlack).contains(kPdfStart) && tail.contains("%%EOF") && bytes.contains("endobj");
}

std::optional<Format> container_format(std::string_view bytes) {
    if (bytes.starts_with("PK\3\4")) return Format::zip;
    if (without_leading_space(bytes).starts_with("{\\rtf")) return Format::rtf;
    return is_pdf(bytes) ? std::optional(Format::pdf) : std::nullopt;
}

bool is_picture(std::string_view bytes) {
    const bool is_marked =
        std::ranges::any_of(kPictureStarts, [&](auto start) { return bytes.starts_with(start); }) ||
        (bytes.size() > 8 && std::ranges::contains(kPictureBrands, bytes.substr(8, 4)));
    return is_marked && is_binary(bytes.substr(0, kHeadBytes));
}

bool opens_as_mail(std::string_view bytes) {
    const std::string head =
        '\n' +
        in_lower_case(bytes.substr(0, std::min({bytes.find("\n\n"), bytes.find("\n\r\n"), 16 * kHeadBytes})));
    return head.find(':') < head.find(' ') && head.contains("\nfrom:") && head.contains("\nmime-version:");
}

bool opens_as_notebook(std::string_view text) {
    return text.starts_with('{') && without_leading_space(text.substr(1)).starts_with(R"("cells")") &&
           text.contains(R"("nbformat")");
}

bool opens_as_html(std::string_view text) {
    for (text = without_leading_space(text); text.starts_with("<!--") || text.starts_with("<?xml");) {
        const std::string_view close = text[1] == '!' ? "-->" : "?>";
        const size_t end = text.find(close);
        if (end == std::string_view::npos) return false;
        text = without_leading_space(text.substr(end + close.size()));
    }
    const std::string start = in_lower_case(text.substr(0, 16));
    return start.starts_with("<!doctype html") ||
           (start.starts_with("<html") && start.find_first_of("> \t\r\n") == "<html"sv.size());
}

/// The value that follows `key` in the first of the tags that start with `tag` and have one.
std::string_view value_in_tag(std::string_view head, std::string_view tag, std::string_view key) {
    for (size_t at = head.find(tag); at != std::string_view::npos; at = head.find(tag, at + 1)) {
        std::string_view rest = head.substr(at, head.find('>', at) - at);
        if (!rest.contains(key)) continue;
        rest.remove_prefix(rest.find(key) + key.size());
        rest.remove_prefix(std::min(rest.find_first_not_of("= \"'"), rest.size()));
        return rest.substr(0, rest.find_first_of("\"';/ \r\n"));
    }
    return {};
}

std::string declared_encoding(std::string_view bytes, std::string_view media_type, bool is_page) {
    const std::string head = in_lower_case(bytes.substr(0, kHeadBytes));
    const std::string sent = header_parameter(media_type, "charset");
    for (const std::string_view name :
         {std::string_view(sent), head.starts_with("<?xml") ? value_in_tag(head, "<?xml", "encoding") : "",
          is_page ? value_in_tag(head, "<meta", "charset") : ""}) {
        // Bytes that are UTF-8 need no declaration, and clients add that one without looking.
        if (is_encoding(name) && !in_lower_case(name).starts_with("utf-8")) return std::string(name);
    }
    return {};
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

void limit_file_size(std::string_view bytes, std::optional<Format> format, std::string_view extension) {
    if (bytes.size() <= (format ? kMaxFileBytes : kMaxTextBytes)) return;
    if (format == Format::zip && !std::ranges::contains(kOfficeExtensions, extension))
        refuse_as(NotText::Reason::binary);
    if (!format && is_binary(bytes.substr(0, 16 * kHeadBytes))) refuse_as(NotText::Reason::binary);
    if (bytes.size() > kMaxFileBytes)
        refuse(fmt::format("is larger than {} MiB: give a part of it", kMaxFileBytes / kMiB));
    limit_text_size(bytes.size());
}

}  // namespace

IdentifiedFile::IdentifiedFile(std::string_view bytes, const FileHints& hints) : bytes_(bytes) {
    const std::string extension = in_lower_case(std::filesystem::path(hints.filename).extension().native());
    const std::string type = in_lower_case(hints.media_type);
    if (bytes.starts_with(kOldOfficeStart) && std::ranges::contains(kOfficeExtensions, extension))
        refuse(
            "is an old .doc or other office file, or one with a password: save it as .docx, .xlsx, .pptx or "
            "PDF");
    if (is_picture(bytes)) refuse_as(NotText::Reason::picture);

    std::optional<Format> format = container_format(bytes);
    const bool is_mail = std::ranges::contains(kMailExtensions, extension) ||
                         type.starts_with("message/rfc822") || (extension.empty() && opens_as_mail(bytes));
    if (!format && is_mail && bytes.contains(':') && !bytes.contains('\0')) format = Format::mail;
    limit_file_size(bytes, format, extension);
    if (format) {
        format_ = *format;
        return;
    }

    const auto is_page = [&](std::string_view text) {
        return std::ranges::contains(kPageExtensions, extension) || type.starts_with("text/html") ||
               (!std::ranges::contains(kSourceExtensions, extension) && opens_as_html(text));
    };
    decoded_ = decode(bytes, hints.encoding, declared_encoding(bytes, hints.media_type, is_page(bytes)));
    limit_text_size(decoded_.size());
    if (decoded_.find_first_not_of(" \t\n\r") == std::string::npos) refuse_as(NotText::Reason::empty);
    normalize_line_endings(decoded_);
    if (extension == ".ipynb" || (extension.empty() && opens_as_notebook(decoded_))) {
        format_ = Format::notebook;
    } else if (is_page(decoded_)) {
        format_ = Format::html;
    }
}

bool is_container(std::string_view bytes) {
    return container_format(bytes).has_value();
}

std::string header_parameter(std::string_view header, std::string_view name) {
    const std::string lower = in_lower_case(header);
    for (size_t at = lower.find(';'); at != std::string::npos; at = lower.find(';', at + 1)) {
        std::string_view rest = without_leading_space(std::string_view(lower).substr(at + 1));
        if (!rest.starts_with(name)) continue;
        rest = without_leading_space(header.substr(header.size() - rest.size() + name.size()));
        if (!rest.starts_with('=')) continue;
        rest = without_leading_space(rest.substr(1));
        if (rest.starts_with('"')) return std::string(rest.substr(1, rest.find('"', 1) - 1));
        return std::string(rest.substr(0, rest.find_first_of("; \t")));
    }
    return {};
}

}  // namespace reprise::formats
