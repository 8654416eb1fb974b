#pragma once

#include <filesystem>

namespace reprise::log {

/// Adds the log to the end of a file as well. Call it before other threads log, and after set_style().
/// Throws an Error if the file cannot be written.
void copy_to(const std::filesystem::path& file);

}  // namespace reprise::log
