#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>

#include "formats/extraction.h"
#include "formats/format.h"

namespace reprise::documents {

using formats::Extraction;
using formats::FileHints;
using formats::is_container;
using formats::kMaxFileBytes;
using formats::kMaxTextBytes;
using formats::NotText;

/// Raised whenever a file may give another text than before, so that stored originals are read again.
inline constexpr uint32_t kExtractorRevision = 1;

/// What reading one file may cost.
struct ExtractionLimits {
    std::chrono::milliseconds time = std::chrono::seconds(60);  ///< For each step, such as one page's OCR.
    uint64_t address_space = 2048 * kMiB;                       ///< For each process.
};

/// The text of a file in any of the formats of docs/formats.md. All but plain text is read by the program
/// `reprise-extract` in a child process, so a malformed file cannot crash or exhaust ours. With OCR that can
/// take minutes.
///
/// Any thread may call. Throws NotText, or another Error if the file is damaged or too large, or its encoding
/// is in doubt. The message starts with `name`.
Extraction extract(std::string_view bytes, std::string_view name, const FileHints& hints = {},
                   const ExtractionLimits& limits = {});

/// The same, but only the text.
std::string decode_text(std::string_view bytes, std::string_view name, const FileHints& hints = {});

/// A warning about Extraction::unread_pages, which are not empty.
std::string describe_unread(std::span<const size_t> pages);

/// Throws an `invalid` Error unless `name` is an encoding's.
void check_encoding(std::string_view name);

/// Reads a file or a pipe to its end, or until it has passed kMaxFileBytes.
std::string read_bytes(const std::filesystem::path& path);

/// The same, decoded.
std::string read_text(const std::filesystem::path& path);

}  // namespace reprise::documents
