#include "cli/commands/git_ignore.h"

#include <fmt/format.h>

#include <array>
#include <cerrno>
#include <cstdlib>
#include <ranges>

#include "base/error.h"
#include "base/os/machine.h"

namespace reprise::cli {

namespace fs = std::filesystem;

std::optional<fs::path> checkout_of(const fs::path& folder) {
    std::error_code absent;
    for (fs::path top = fs::canonical(folder); top.has_relative_path(); top = top.parent_path()) {
        if (fs::exists(top / ".git", absent)) return top;
    }
    return std::nullopt;
}

GitIgnore::TemporaryFolder::TemporaryFolder() : path(fs::temp_directory_path() / "reprise-git-XXXXXX") {
    if (mkdtemp(path.data()) == nullptr) throw IoError("create", path, errno);
}

GitIgnore::TemporaryFolder::~TemporaryFolder() {
    std::error_code ignored;
    fs::remove_all(path, ignored);
}

GitIgnore::GitIgnore(const fs::path& folder)
    : folder_(fs::canonical(folder)), top_(checkout_of(folder).value_or(folder_)) {
    if (run({"init", "--quiet", "--bare", "--template="}).status != ProcessResult::Status::succeeded) fail();
    if (std::error_code absent; fs::exists(top_ / ".git/info", absent))
        fs::create_directory_symlink(top_ / ".git/info", fs::path(repository_.path) / "info");
    // Whoever names an ignored folder wants its files.
    if (top_ != folder_ && !ignored_among(std::array{fs::path(".")}).empty()) {
        top_ = folder_;
        fs::remove(fs::path(repository_.path) / "info");
    }
}

std::set<fs::path> GitIgnore::ignored_among(std::span<const fs::path> paths) const {
    std::string input;
    const fs::path inner = folder_.lexically_relative(top_);
    // The leading dot keeps a name that starts with a colon from being read as a pathspec's options.
    for (const fs::path& path : paths) {
        input += ("." / (path == "." ? inner : inner / path)).native();
        input += '\0';
    }
    // git exits with 1 if nothing is ignored, so success is told by an answer for every path.
    const std::string output =
        run({"--work-tree=.", "check-ignore", "--no-index", "--stdin", "-z", "--verbose", "--non-matching"},
            input)
            .output;
    constexpr size_t kFields = 4;  // The rule's file, its line and its pattern, and the path.
    const auto fields = output | std::views::split('\0') | std::ranges::to<std::vector<std::string>>();
    if (fields.size() / kFields != paths.size()) fail();
    std::set<fs::path> ignored;
    for (size_t index = 0; index < paths.size(); ++index) {
        const std::string& pattern = fields[index * kFields + 2];
        if (!pattern.empty() && !pattern.starts_with('!')) ignored.insert(paths[index]);
    }
    return ignored;
}

ProcessResult GitIgnore::run(const std::vector<std::string>& arguments, std::string_view input) const {
    // In a git hook, these variables would name the checkout's own repository.
    ProcessSpec git{.program = "/usr/bin/env",
                    .arguments = {"-u", "GIT_WORK_TREE", "-u", "GIT_COMMON_DIR", "-u", "GIT_OBJECT_DIRECTORY",
                                  "GIT_DIR=" + fs::absolute(repository_.path).native(), "git", "-C", top_},
                    .input = input,
                    .timeout = std::chrono::minutes(5),
                    .max_output_bytes = 1024 * kMiB,
                    .max_memory_bytes = 4096 * kMiB};
    git.arguments.append_range(arguments);
    return Env::system().run(git);
}

void GitIgnore::fail() const {
    throw Error(
        ErrorKind::unsupported,
        fmt::format("git could not say which files of {} are ignored, so none is stored: install git, or "
                    "give --no-ignore",
                    folder_.string()));
}

}  // namespace reprise::cli
