#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

namespace reprise::formats {

/// What the client says about a file. Most formats are told by their bytes; the name and the media type only
/// tell a page, a mail or a notebook from plain text.
struct FileHints {
    std::string_view filename;
    std::string_view media_type;  ///< A whole Content-Type, whose `charset` is heeded.
    std::string_view encoding;    ///< The user's choice for text that is not Unicode, if any.
};

enum class Format : uint8_t { text, html, notebook, mail, rtf, pdf, zip };

/// A file, made ready for the reader of its format.
class IdentifiedFile {
public:
    /// Throws NotText, or an `invalid` Error if the file is too large or of a format that is not read, or its
    /// encoding is in doubt. `bytes` must outlive this.
    IdentifiedFile(std::string_view bytes, const FileHints& hints);

    [[nodiscard]] Format format() const { return format_; }

    /// UTF-8 with line feeds for a text, a page or a notebook, and the file's own bytes for the others.
    [[nodiscard]] std::string_view content() const { return decoded_.empty() ? bytes_ : decoded_; }

    /// The content of a plain text.
    [[nodiscard]] std::string text() && { return std::move(decoded_); }

private:
    Format format_ = Format::text;
    std::string_view bytes_;
    std::string decoded_;
};

/// Whether a file is one whose size says little about its text's, as it may hold pictures.
bool is_container(std::string_view bytes);

/// The value of `name` in a header such as `text/plain; name="value"`, or an empty string. `name` is in lower
/// case.
std::string header_parameter(std::string_view header, std::string_view name);

}  // namespace reprise::formats
