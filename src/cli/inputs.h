#pragma once

#include <span>
#include <string>
#include <vector>

#include "api/json.h"

/// The texts that a command line names.
namespace reprise::cli {

/// As a file's name, this stands for the standard input.
inline constexpr const char* kStandardInput = "-";

/// Whether the standard input is a pipe or a file, and not a terminal or nothing.
bool has_piped_input();

/// The decoded text of a file. Throws an Error that names it.
std::string read_input(const std::string& file);

/// A request's `document`: the ids, and then the files' texts, which are not stored.
api::Json document_field(std::span<const std::string> ids, std::span<const std::string> files);

/// What a progress bar says while those are read.
std::string reading_of(std::span<const std::string> ids, std::span<const std::string> files);

}  // namespace reprise::cli
