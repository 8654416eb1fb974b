#pragma once

#include <cstddef>
#include <filesystem>
#include <string>
#include <string_view>

#include "base/os/machine.h"

namespace reprise::documents {

/// The limit for a file, and for what an archive unpacks to.
inline constexpr size_t kMaxFileBytes = 64 * kMiB;

/// The limit for a text or HTML file, and for the text extracted from any other. Far more than any context
/// holds.
inline constexpr size_t kMaxTextBytes = 32 * kMiB;

/// What the client says about a file. The format is detected from the bytes, so these only help to tell an
/// HTML page from source code.
struct FileHints {
    std::string_view filename;
    std::string_view media_type;
};

/// The text of a file in a normal form: UTF-8 with no byte-order mark, and a line feed after every line.
/// Reads UTF-8, UTF-16, UTF-32 and Windows-1252, HTML, .docx and PDF. Throws an Error that starts with `name`
/// if the file is empty, binary, damaged, too large, or clearly in some other encoding.
std::string decode_text(std::string_view bytes, std::string_view name, const FileHints& hints = {});

/// Whether a file is a PDF or an archive, whose size says little about its text's.
bool is_container(std::string_view bytes);

/// Reads a file or a pipe to its end, or until it has passed kMaxFileBytes.
std::string read_bytes(const std::filesystem::path& path);

/// The same, decoded.
std::string read_text(const std::filesystem::path& path);

}  // namespace reprise::documents
