#pragma once

#include <filesystem>
#include <string>
#include <string_view>

// Files of one short line, which remember a result that can be worked out again.
namespace reprise {

/// The line without its end. Is empty if the file cannot be read.
std::string read_line_file(const std::filesystem::path& path);

/// Replaces the file whole or not at all, also beside other processes. Makes its folder and the one above,
/// privately. Throws an Error.
void write_line_file(const std::filesystem::path& path, std::string_view line);

}  // namespace reprise
