#pragma once

#include <cstddef>
#include <filesystem>
#include <string>
#include <string_view>

#include "base/os/machine.h"

namespace reprise::documents {

/// Of a file, and of what an archive unpacks to.
inline constexpr size_t kMaxFileBytes = 64 * kMiB;

/// Of a file of text or HTML, and of the text in any other. Far more than any context holds.
inline constexpr size_t kMaxTextBytes = 32 * kMiB;

/// What a file's sender says of it. Its bytes tell the rest, so these matter only to tell HTML from source
/// code.
struct FileHints {
    std::string_view filename;
    std::string_view media_type;
};

/// The text of a file, the same however it was saved: UTF-8 with no byte-order mark, and a line feed after
/// every line. Reads UTF-8, UTF-16, UTF-32 and Windows-1252, HTML, .docx and PDF. Throws an Error that starts
/// with `name` if the file is empty, binary, damaged, too large, or plainly in some other encoding.
std::string decode_text(std::string_view bytes, std::string_view name, const FileHints& hints = {});

/// Whether a file is a PDF or an archive, whose size says little about its text's.
bool is_container(std::string_view bytes);

/// Reads a file or a pipe to its end, and decodes it.
std::string read_text(const std::filesystem::path& path);

}  // namespace reprise::documents
