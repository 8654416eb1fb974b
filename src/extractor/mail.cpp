#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <optional>
#include <ranges>
#include <string>
#include <utility>
#include <vector>

#include "base/base64.h"
#include "base/strings.h"
#include "base/utf8.h"
#include "extractor/readers.h"
#include "extractor/writer.h"
#include "formats/encoding.h"

// Mail in MIME (RFC 2045 to 2047, and 2231). As mail programs do, it makes the best of what breaks the rules.
namespace reprise::extractor {
namespace {

using formats::header_parameter;

/// Removes the first line of `text`, and returns it without its ending.
std::string_view next_line(std::string_view& text) {
    std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
    if (line.ends_with('\r')) line.remove_suffix(1);
    return line;
}

/// Replaces `escape` and two hex digits by that byte, and drops an `escape` that ends a line.
std::string unescape_bytes(std::string_view text, char escape) {
    std::string bytes;
    while (!text.empty()) {
        const char byte = text.front();
        text.remove_prefix(1);
        if (const auto escaped = byte == escape ? from_hex<char>(text.substr(0, 2)) : std::nullopt) {
            bytes += *escaped;
            text.remove_prefix(2);
        } else if (byte == escape && trimmed(text.substr(0, text.find('\n'))).empty()) {
            next_line(text);
        } else {
            bytes += byte;
        }
    }
    return bytes;
}

std::string from_base64(std::string_view digits) {
    // A mailing list may have added its footer after the padding.
    std::optional<std::string> bytes = base64::decode(digits.substr(0, digits.find('=')));
    if (!bytes) refuse("is a mail that is damaged or cut short: save it again");
    return *std::move(bytes);
}

std::string from_charset(const std::string& bytes, std::string_view charset) {
    return formats::to_utf8(bytes, charset).value_or(utf8::repair(bytes));
}

/// Decodes the words of the form `=?CHARSET?Q?TEXT?=` in a header.
std::string decode_words(std::string_view value) {
    std::string text;
    std::string pending;  // One character may be split between two words.
    std::string_view charset;
    while (true) {
        const size_t start = value.find("=?");
        const size_t mark = start == std::string_view::npos ? start : value.find('?', start + 2);
        const size_t end = mark == std::string_view::npos ? mark : value.find("?=", mark + 3);
        if (end == std::string_view::npos) return text.append(from_charset(pending, charset)).append(value);
        const std::string_view next_charset = value.substr(start + 2, mark - start - 2);
        const bool is_adjacent = !pending.empty() && trimmed(value.substr(0, start)).empty();
        if (!is_adjacent || next_charset != charset)
            text += from_charset(std::exchange(pending, {}), charset);
        if (!is_adjacent) text += value.substr(0, start);
        charset = next_charset;
        std::string word(value.substr(mark + 3, end - mark - 3));
        std::ranges::replace(word, '_', ' ');
        pending += value[mark + 1] == 'B' || value[mark + 1] == 'b' ? base64::decode(word).value_or(word)
                                                                    : unescape_bytes(word, '=');
        value.remove_prefix(end + 2);
    }
}

/// A message, or one of its parts.
class Entity {
public:
    explicit Entity(std::string_view bytes) : body_(bytes) {
        std::string* value = nullptr;
        for (std::string_view line = next_line(body_); !line.empty(); line = next_line(body_)) {
            if (line.front() != ' ' && line.front() != '\t') {
                const size_t colon = std::min(line.find(':'), line.size() - 1);
                value = &headers_[in_lower_case(line.substr(0, colon))];
                if (!value->empty()) *value += ',';
                line.remove_prefix(colon + 1);
            }
            if (value != nullptr) *value += line;
        }
    }

    /// `name` is in lower case.
    [[nodiscard]] std::string header(const std::string& name) const {
        const auto found = headers_.find(name);
        return found == headers_.end() ? "" : on_one_line(found->second);
    }

    [[nodiscard]] bool has_type(std::string_view start) const {
        return in_lower_case(header("content-type")).starts_with(start);
    }

    [[nodiscard]] std::string filename() const {
        const std::string disposition = header("content-disposition");
        // CHARSET'LANGUAGE'NAME, which may be split.
        std::string extended = header_parameter(disposition, "filename*");
        for (int i = 0; i < 16; ++i) {
            for (const char* star : {"*", ""})
                extended += header_parameter(disposition, fmt::format("filename*{}{}", i, star));
        }
        if (!extended.empty())
            return from_charset(unescape_bytes(extended.substr(extended.rfind('\'') + 1), '%'),
                                extended.substr(0, extended.find('\'')));
        const std::string plain = header_parameter(disposition, "filename");
        return decode_words(plain.empty() ? header_parameter(header("content-type"), "name") : plain);
    }

    [[nodiscard]] std::string content() const {
        const std::string encoding = in_lower_case(header("content-transfer-encoding"));
        if (encoding == "base64") return from_base64(body_);
        return encoding == "quoted-printable" ? unescape_bytes(body_, '=') : std::string(body_);
    }

    /// Empty unless it is a multipart.
    [[nodiscard]] std::vector<Entity> parts() const {
        std::vector<Entity> parts;
        if (!has_type("multipart/")) return parts;
        const std::string boundary = "--" + header_parameter(header("content-type"), "boundary");
        std::optional<std::string_view> open;  // From the start of the last part to the end of the body.
        for (std::string_view rest = body_; !rest.empty();) {
            const size_t left = rest.size();
            const std::string_view line = next_line(rest);
            const bool is_last = trimmed(line) == boundary + "--";
            if (!is_last && trimmed(line) != boundary) continue;
            if (open) parts.emplace_back(open->substr(0, open->size() - left));
            if (is_last) return parts;
            open = rest;
        }
        if (open) parts.emplace_back(*open);
        return parts;
    }

private:
    std::map<std::string, std::string> headers_;
    std::string_view body_;
};

std::string text_of_attachment(const Entity& entity, const std::string& filename,
                               const formats::FileHints& hints) {
    const std::string name = filename.empty() ? "without a name" : filename;
    try {
        return fmt::format("# Attachment {}\n\n{}", name, read_embedded(entity.content(), hints));
    } catch (const formats::NotText&) {
        return filename.empty() ? "" : fmt::format("[Attachment {}]", name);
    } catch (const Error& failure) {
        return fmt::format("[Attachment {} was not read. It {}.]", name, failure.what());
    }
}

std::string text_of_entity(const Entity& entity, std::string_view encoding) {
    const std::vector<Entity> parts = entity.parts();
    if (parts.empty()) {
        const std::string filename = entity.filename();
        const std::string type = entity.header("content-type");
        // One choice of the user's may serve a whole folder, so a part's own word comes first.
        if (!header_parameter(type, "charset").empty()) encoding = {};
        const formats::FileHints hints{.filename = filename, .media_type = type, .encoding = encoding};
        const bool is_body = type.empty() || entity.has_type("text/plain") || entity.has_type("text/html") ||
                             entity.has_type("multipart/");
        if (is_body && filename.empty()) return read_embedded(entity.content(), hints);
        return entity.has_type("text/css") && filename.empty() ? ""
                                                               : text_of_attachment(entity, filename, hints);
    }
    if (entity.has_type("multipart/alternative")) {
        // The last is the most faithful, but an invitation puts its calendar there.
        for (const Entity& part : std::views::reverse(parts)) {
            std::string text = part.has_type("text/calendar") ? "" : text_of_entity(part, encoding);
            if (!text.empty()) return text;
        }
        return {};
    }
    Writer out;
    for (const Entity& part : parts) out.block(text_of_entity(part, encoding));
    return out.take();
}

}  // namespace

std::string read_mail(std::string_view bytes, std::string_view encoding) {
    if (bytes.starts_with("\uFEFF")) bytes.remove_prefix(std::string_view("\uFEFF").size());
    const Entity message(bytes);
    if (message.has_type("multipart/encrypted") ||
        in_lower_case(message.header("content-type")).contains("pkcs7-mime"))
        refuse("is a mail that is encrypted, or wrapped in its signature: save its text from a mail program");
    Writer out;
    for (const char* name : {"From", "To", "Cc", "Bcc", "Date", "Subject"}) {
        std::string value = message.header(in_lower_case(name));
        if (value.empty()) continue;
        if (!utf8::is_valid(value))
            value = from_charset(value, encoding.empty()
                                            ? header_parameter(message.header("content-type"), "charset")
                                            : encoding);
        out.write(fmt::format("{}: {}", name, on_one_line(decode_words(value))));
        out.end_line();
    }
    out.block(text_of_entity(message, encoding));
    return out.take();
}

}  // namespace reprise::extractor
