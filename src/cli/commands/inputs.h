#pragma once

#include <span>
#include <string>
#include <vector>

#include "cli/commands/pictures.h"
#include "server/http/json.h"

/// The texts and pictures that a command line names.
namespace reprise::cli {

/// As a file's name, this stands for the standard input.
inline constexpr const char* kStandardInput = "-";

/// The text of a file or a pipe, and the name that the model and the user know it by.
struct Input {
    std::string name;
    std::string text;
};

struct Inputs {
    std::vector<Input> texts;
    std::vector<Picture> pictures;
};

/// Whether `file` is `-`, or another name of the standard input.
bool is_standard_input(const std::string& file);

/// The decoded text of a file. Throws an Error that names it.
std::string read_input(const std::string& file);

/// Throws an Error that names the file.
Picture read_picture(const std::string& file);

/// Reads `pictures`, and then `files`, each of which is a text or a picture by its content.
Inputs read_files(std::span<const std::string> files, std::span<const std::string> pictures);

/// The same, and then the standard input if they do not name it. If the command `needs_input` and has no
/// file, that is waited for and must not be empty. Otherwise an empty or idle input is passed over.
Inputs read_files_and_pipe(std::span<const std::string> files, std::span<const std::string> pictures,
                           bool needs_input);

/// A request's `document`: the ids, and then the texts, which are not stored.
server::Json document_field(std::span<const std::string> ids, std::span<const Input> inputs);

/// What a progress bar says while those are read.
std::string activity_for(std::span<const std::string> ids, std::span<const Input> inputs);

}  // namespace reprise::cli
