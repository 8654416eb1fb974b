#include "base/os/line_file.h"

#include <fmt/format.h>
#include <unistd.h>

#include <span>

#include "base/os/file.h"

namespace reprise {

std::string read_line_file(const std::filesystem::path& path) try {
    std::string text(1024, '\0');
    text.resize(File::open(path).read(std::as_writable_bytes(std::span(text))));
    return text.substr(0, text.find('\n'));
} catch (const IoError&) {
    return {};
}

void write_line_file(const std::filesystem::path& path, std::string_view line) {
    const std::string text = fmt::format("{}\n", line);
    const std::filesystem::path temporary = fmt::format("{}.{}", path.string(), getpid());
    make_private_directory(path.parent_path().parent_path());
    make_private_directory(path.parent_path());
    replace_file(path, temporary, [&] { File::create(temporary).write(std::as_bytes(std::span(text))); });
}

}  // namespace reprise
