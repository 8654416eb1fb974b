#include "cli/inputs.h"

#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <filesystem>
#include <format>
#include <nlohmann/json.hpp>

#include "core/error.h"
#include "documents/text.h"

namespace reprise::cli {
namespace {

constexpr const char* kPipedText = "the piped text";

/// /dev/stdin would not do: it cannot be opened if it is a socket, or another user's pipe.
std::string read_standard_input() {
    std::string bytes;
    std::array<char, 65536> chunk{};
    while (const size_t size = std::fread(chunk.data(), 1, chunk.size(), stdin)) {
        bytes.append(chunk.data(), size);
        if (bytes.size() > documents::kMaxFileBytes) {
            throw Error(Fault::invalid, std::format("{} is larger than {} MiB: give less", kPipedText,
                                                    documents::kMaxFileBytes / kMiB));
        }
    }
    if (std::ferror(stdin) != 0)
        throw Error(Fault::unavailable, std::format("cannot read {}: {}", kPipedText, errno_text()));
    return bytes;
}

}  // namespace

bool has_piped_input() {
    struct stat input{};
    return fstat(STDIN_FILENO, &input) == 0 && !S_ISCHR(input.st_mode);
}

std::string read_input(const std::string& file) {
    return file == kStandardInput ? documents::decode_text(read_standard_input(), kPipedText)
                                  : documents::read_text(file);
}

api::Json document_field(std::span<const std::string> ids, std::span<const std::string> files) {
    api::Json field = api::Json::array();
    for (const std::string& id : ids) field.push_back(id);
    for (const std::string& file : files) field.push_back({{"text", read_input(file)}});
    return field;
}

std::string reading_of(std::span<const std::string> ids, std::span<const std::string> files) {
    const size_t count = ids.size() + files.size();
    if (count == 0) return "Reading";
    if (count > 1) return std::format("Reading {} texts", count);
    if (!ids.empty()) return "Reading " + ids.front();
    const std::filesystem::path file = files.front();
    return std::format("Reading {}", file == kStandardInput ? kPipedText : file.filename().string());
}

}  // namespace reprise::cli
