#pragma once

#include <cstddef>
#include <filesystem>
#include <string>
#include <string_view>

#include "core/machine.h"

namespace reprise::documents {

/// Far more than any context holds.
inline constexpr size_t kMaxFileBytes = 64 * kMiB;

/// The text of a file, the same however it was saved: UTF-8 with no byte-order mark, and a line feed after
/// every line. Reads UTF-8, UTF-16, UTF-32 and Windows-1252. Throws an Error that starts with `name` if the
/// file is empty, binary, damaged, or plainly in some other encoding.
std::string decode_text(std::string_view bytes, std::string_view name);

/// Reads a file or a pipe to its end, and decodes it.
std::string read_text(const std::filesystem::path& path);

}  // namespace reprise::documents
