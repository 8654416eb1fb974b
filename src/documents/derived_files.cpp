#include "documents/derived_files.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <functional>
#include <ranges>
#include <vector>

#include "base/os/file.h"
#include "base/strings.h"

namespace reprise::documents {
namespace {

namespace fs = std::filesystem;

/// The version that a file's name starts with. Zero if it has none.
int64_t version_of_file(const fs::path& file) {
    const std::string name = file.filename();
    return parse_number<int64_t>(std::string_view(name).substr(0, name.find('-')), 10).value_or(0);
}

}  // namespace

void DerivedFiles::write(const Name& name, std::initializer_list<std::span<const std::byte>> parts) const {
    const fs::path path = file_of(name);
    const fs::path temporary = fmt::format("{}.{}", path.string(), gettid());
    env_.make_directory(path_);
    env_.make_directory(path.parent_path().parent_path());
    env_.make_directory(path.parent_path());
    const auto fill = [&] {
        File file = File::create(temporary, env_);
        for (const std::span<const std::byte> part : parts) file.write(part);
    };
    replace_file(path, temporary, fill, env_);
    remove_oldest(path.parent_path());
}

void DerivedFiles::forget(const DocumentName& document, int64_t version) const {
    const fs::path folder = folder_of(document);
    const std::vector<fs::path> files = env_.list(folder);
    const auto is_outdated = [&](const fs::path& file) { return version_of_file(file) < version; };
    for (const fs::path& file : files | std::views::filter(is_outdated)) env_.remove(file);
    if (!files.empty() && std::ranges::all_of(files, is_outdated)) env_.remove(folder);
}

bool DerivedFiles::clear(const std::optional<std::string>& tenant) const {
    const fs::path folder = tenant ? path_ / to_hex(tag_of(*tenant)) : path_;
    if (!env_.stat(folder)) return false;
    env_.remove(folder);
    return true;
}

fs::path DerivedFiles::folder_of(const DocumentName& document) const {
    return path_ / to_hex(document.tenant) / to_hex(document.id);
}

fs::path DerivedFiles::file_of(const Name& name) const {
    return folder_of(name.document) / fmt::format("{}-{}", name.version, to_hex(name.identity));
}

void DerivedFiles::remove_oldest(const fs::path& folder) const {
    const std::vector<fs::path> paths = env_.list(folder);
    if (paths.size() <= files_per_document_) return;
    std::vector<std::pair<int64_t, fs::path>> files;
    files.reserve(paths.size());
    for (const fs::path& file : paths)
        files.emplace_back(env_.stat(file).value_or(FileStamp()).modified_ns, file);
    std::ranges::sort(files, std::greater());
    for (const auto& [modified, file] : files | std::views::drop(files_per_document_)) env_.remove(file);
}

}  // namespace reprise::documents
