#pragma once

#include <span>
#include <string>
#include <vector>

#include "cli/commands/pictures.h"
#include "cli/flags/options.h"
#include "documents/document.h"
#include "server/http/json.h"

/// The texts and pictures that a command line names.
namespace reprise::cli {

/// As a file's name, this stands for the standard input.
inline constexpr const char* kStandardInput = "-";

/// The text of a file or a pipe, and the name that the model and the user know it by.
struct Input {
    std::string name;
    std::string text;
    std::vector<size_t> page_starts;  ///< In code points.
};

struct Inputs {
    std::vector<Input> texts;
    std::vector<Picture> pictures;
};

/// Whether `file` is `-`, or another name of the standard input.
bool is_standard_input(const std::string& file);

/// Whether reading the standard input is what the user meant, though the command line does not name it. It
/// may wait a moment for text to come, and warns if it then leaves a pipe out.
bool is_standard_input_offered();

/// The bytes of a file, or of the standard input. Throws an Error that names it.
std::string bytes_of(const std::string& file);

/// Gives `document` the text of `bytes`, which are those of `file`: see documents::read_original().
void convert_input(documents::Document& document, const std::string& file, std::string bytes,
                   std::string_view encoding);

/// That of --encoding, or else the one that the file of a document was last read in. `entry` may be null.
std::string encoding_for(const ClientOptions& options, const server::Json& entry);

/// Tells the user of any pages of `name` that gave no text.
void warn_of_unread_pages(std::string_view name, const documents::Document& document);

/// Throws an Error that names the file.
Picture read_picture(const std::string& file);

/// Reads the pictures of --image, and then `files`, each of which is a text or a picture by its content.
Inputs read_files(std::span<const std::string> files, const ClientOptions& options);

/// The same, and then the standard input if they do not name it. If the command `needs_input` and has no
/// file, that is waited for and must not be empty. Otherwise an empty or idle input is passed over.
Inputs read_files_and_pipe(std::span<const std::string> files, const ClientOptions& options,
                           bool needs_input);

/// A request's `document`: the ids, and then the texts, which are not stored.
server::Json document_field(std::span<const std::string> ids, std::span<const Input> inputs);

/// What a progress bar says while those are read.
std::string activity_for(std::span<const std::string> ids, std::span<const Input> inputs);

}  // namespace reprise::cli
