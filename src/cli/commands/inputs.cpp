#include "cli/commands/inputs.h"

#include <fmt/format.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/log.h"
#include "cli/terminal/terminal.h"
#include "documents/original.h"
#include "server/documents/document_export.h"

namespace reprise::cli {
namespace {

constexpr const char* kPipedText = "the piped text";

/// How long to wait for text on a pipe that the command line does not name, unless another program writes to
/// it.
constexpr std::chrono::milliseconds kSilentPipeTimeout{1000};

/// /dev/stdin would not do: it cannot be opened if it is a socket, or another user's pipe.
std::string read_standard_input() {
    std::string bytes;
    std::array<char, 65536> chunk{};
    while (const size_t size = std::fread(chunk.data(), 1, chunk.size(), stdin)) {
        bytes.append(chunk.data(), size);
        if (bytes.size() > documents::kMaxFileBytes) {
            throw Error(ErrorKind::invalid, fmt::format("{} is larger than {} MiB: give less", kPipedText,
                                                        documents::kMaxFileBytes / kMiB));
        }
    }
    if (std::ferror(stdin) != 0)
        throw Error(ErrorKind::unavailable, fmt::format("cannot read {}: {}", kPipedText, errno_text()));
    return bytes;
}

/// Whether the standard input is a pipe or a file, and not a terminal or nothing.
bool has_piped_input() {
    struct stat input{};
    return fstat(STDIN_FILENO, &input) == 0 &&
           (S_ISFIFO(input.st_mode) || S_ISSOCK(input.st_mode) || S_ISREG(input.st_mode));
}

/// Returns false if nothing arrives in time. The end of the input counts as arriving.
bool wait_for_standard_input() {
    pollfd input{.fd = STDIN_FILENO, .events = POLLIN};
    return poll(&input, 1, static_cast<int>(kSilentPipeTimeout.count())) != 0;
}

/// Whether the standard input is another program's standard output, as in a shell's pipeline.
bool has_upstream_program() {
    std::error_code unreadable;
    // One socket may be both the input and the output of the shell that started us.
    if (!std::filesystem::is_fifo("/proc/self/fd/0", unreadable)) return false;
    const auto writes_to_us = [](const std::filesystem::directory_entry& process) {
        const std::string id = process.path().filename();
        const bool is_other =
            id.find_first_not_of("0123456789") == std::string::npos && std::stoi(id) != getpid();
        return is_other && is_standard_input(process.path() / "fd/1");
    };
    return std::ranges::any_of(std::filesystem::directory_iterator("/proc", unreadable), writes_to_us);
}

/// A file's own name, or its path if another file has that name too.
std::string name_among(const std::filesystem::path& file, std::span<const std::string> files) {
    if (file == kStandardInput) return kPipedText;
    const auto is_namesake = [&](const std::filesystem::path& other) {
        return other != file && other.filename() == file.filename();
    };
    return std::ranges::any_of(files, is_namesake) ? file : file.filename();
}

/// What errors call the picture in `file`.
std::string picture_name(const std::string& file) {
    return file == kStandardInput ? "the piped picture" : file;
}

void add_input(Inputs& inputs, const std::string& file, std::string name, std::string bytes,
               std::string_view encoding) {
    if (is_picture(bytes)) {
        inputs.pictures.emplace_back(picture_name(file), bytes);
        return;
    }
    documents::Document document;
    convert_input(document, file, std::move(bytes), encoding);
    warn_of_unread_pages(name, document);
    std::vector<size_t> page_starts = server::page_starts_json(document);
    inputs.texts.push_back(
        {.name = std::move(name), .text = std::move(document.text), .page_starts = std::move(page_starts)});
}

}  // namespace

// Subprocesses, remote shells and CI jobs often inherit a pipe that nobody will write to or close.
bool is_standard_input_offered() {
    if (!has_piped_input()) return false;
    if (lseek(STDIN_FILENO, 0, SEEK_CUR) > 0) {
        // As in `while read file; do reprise ask "$file" ...; done < list`.
        log::warning(
            "the standard input is left out, as another program has begun to read it: name it as - to "
            "read the rest, or give </dev/null");
        return false;
    }
    for (bool has_said = false; !wait_for_standard_input(); has_said = true) {
        if (!has_upstream_program()) {
            log::warning(
                "the standard input is left out, as nothing has come on it: name it as - to wait for "
                "it, or give </dev/null");
            return false;
        }
        if (!has_said) remark("Waiting for the piped text.");
    }
    return true;
}

bool is_standard_input(const std::string& file) {
    struct stat input{};
    struct stat named{};
    return file == kStandardInput || (fstat(STDIN_FILENO, &input) == 0 && stat(file.c_str(), &named) == 0 &&
                                      input.st_dev == named.st_dev && input.st_ino == named.st_ino);
}

std::string bytes_of(const std::string& file) {
    return file == kStandardInput ? read_standard_input() : documents::read_bytes(file);
}

void convert_input(documents::Document& document, const std::string& file, std::string bytes,
                   std::string_view encoding) {
    const bool is_piped = file == kStandardInput;
    const std::string_view filename = is_piped ? std::string_view() : file;
    documents::read_original(document, std::move(bytes), is_piped ? kPipedText : filename,
                             {.filename = filename, .encoding = encoding});
}

std::string encoding_for(const ClientOptions& options, const server::Json& entry) {
    if (!options.encoding.empty() || entry.is_null()) return options.encoding;
    return server::Field(entry)["original"]["encoding"].string_or("");
}

void warn_of_unread_pages(std::string_view name, const documents::Document& document) {
    const std::vector<size_t>& pages = document.info.metadata.file.unread_pages;
    if (!pages.empty()) log::warning("{}: {}", name, documents::describe_unread(pages));
}

Picture read_picture(const std::string& file) {
    return {picture_name(file), bytes_of(file)};
}

Inputs read_files(std::span<const std::string> files, const ClientOptions& options) {
    Inputs inputs;
    for (const std::string& file : options.images) inputs.pictures.push_back(read_picture(file));
    for (const std::string& file : files)
        add_input(inputs, file, name_among(file, files), bytes_of(file), options.encoding);
    return inputs;
}

Inputs read_files_and_pipe(std::span<const std::string> files, const ClientOptions& options,
                           bool needs_input) {
    const std::vector<std::string>& pictures = options.images;
    Inputs inputs = read_files(files, options);
    if (std::ranges::any_of(files, is_standard_input) || std::ranges::any_of(pictures, is_standard_input))
        return inputs;
    if (needs_input && files.empty() && pictures.empty()) {
        if (has_piped_input())
            add_input(inputs, kStandardInput, kPipedText, read_standard_input(), options.encoding);
    } else if (is_standard_input_offered()) {
        std::string bytes = read_standard_input();
        if (bytes.find_first_not_of(" \t\r\n") != std::string::npos)
            add_input(inputs, kStandardInput, kPipedText, std::move(bytes), options.encoding);
    }
    return inputs;
}

server::Json document_field(std::span<const std::string> ids, std::span<const Input> inputs) {
    server::Json field = server::Json::array();
    for (const std::string& id : ids) field.push_back(id);
    for (const auto& [name, text, page_starts] : inputs) {
        field.push_back({{"text", text}, {"name", name}});
        if (!page_starts.empty()) field.back()["page_starts"] = page_starts;
    }
    return field;
}

std::string activity_for(std::span<const std::string> ids, std::span<const Input> inputs) {
    const size_t count = ids.size() + inputs.size();
    if (count == 0) return "Reading";
    if (count > 1) return fmt::format("Reading {} texts", count);
    return "Reading " + (ids.empty() ? inputs.front().name : ids.front());
}

}  // namespace reprise::cli
