#pragma once

#include <span>
#include <string>
#include <vector>

#include "server/http/json.h"

/// The texts that a command line names.
namespace reprise::cli {

/// As a file's name, this stands for the standard input.
inline constexpr const char* kStandardInput = "-";

/// The text of a file or a pipe, and the name that the model and the user know it by.
struct Input {
    std::string name;
    std::string text;
};

/// Whether `file` is `-`, or another name of the standard input.
bool is_standard_input(const std::string& file);

/// The decoded text of a file. Throws an Error that names it.
std::string read_input(const std::string& file);

std::vector<Input> read_files(std::span<const std::string> files);

/// The files, and then the text on the standard input if they do not name it. If the command `needs_text` and
/// has no file, that text is waited for and must not be empty. Otherwise an empty or idle input is passed
/// over.
std::vector<Input> read_files_and_pipe(std::span<const std::string> files, bool needs_text);

/// A request's `document`: the ids, and then the texts, which are not stored.
server::Json document_field(std::span<const std::string> ids, std::span<const Input> inputs);

/// What a progress bar says while those are read.
std::string activity_for(std::span<const std::string> ids, std::span<const Input> inputs);

}  // namespace reprise::cli
