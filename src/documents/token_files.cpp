#include "documents/token_files.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <functional>
#include <ranges>
#include <utility>
#include <vector>

#include "base/log.h"
#include "base/os/file.h"
#include "base/os/mapped_memory.h"
#include "base/strings.h"

namespace reprise::documents {
namespace {

namespace fs = std::filesystem;
using cache::PromptPage;

/// Enough for a few models or settings that take turns on one store.
constexpr size_t kFilesPerDocument = 4;

/// A file is this header, and then its pages. It needs no format version, because a Name's identity covers
/// the program.
struct TokenFileHeader {
    uint64_t length = 0;
    uint64_t complement = 0;  ///< Of `length`, to detect damage.
};

std::vector<PromptPage> read_pages(Env& env, const fs::path& path, size_t first, size_t count) try {
    std::vector<PromptPage> pages(count);
    const size_t bytes = File::open(path, env).read_at(sizeof(TokenFileHeader) + first * sizeof(PromptPage),
                                                       std::as_writable_bytes(std::span(pages)));
    pages.resize(bytes / sizeof(PromptPage));
    return pages;
} catch (const IoError& failure) {
    log::debug("a document's tokens were not read: {}", failure.what());
    return {};
}

/// The version that a file's name starts with. Zero if it has none.
int64_t version_of_file(const fs::path& file) {
    const std::string name = file.filename();
    return parse_number<int64_t>(std::string_view(name).substr(0, name.find('-')), 10).value_or(0);
}

}  // namespace

std::optional<cache::PagedPrompt> TokenFiles::find(const Name& name) const try {
    File file = File::open(file_of(name), env_);
    TokenFileHeader header;
    file.read(std::as_writable_bytes(std::span(&header, 1)));
    const uint64_t page_bytes = file.stamp().bytes - sizeof header;
    const bool is_whole =
        page_bytes == 0 || page_bytes == divide_up(header.length, kv::kPageTokens) * sizeof(PromptPage);
    if (header.complement != ~header.length || !is_whole) return std::nullopt;
    return cache::PagedPrompt{.length = header.length,
                              .read_pages = std::bind_front(read_pages, std::ref(env_), file.path())};
} catch (const IoError&) {
    return std::nullopt;
}

void TokenFiles::save(const Name& name, size_t length, std::span<const PromptPage> pages) const {
    const std::optional<cache::PagedPrompt> kept = find(name);
    if (kept && kept->length == length && std::ranges::equal(kept->read_pages(0, pages.size()), pages))
        return;

    const fs::path path = file_of(name);
    const fs::path temporary = fmt::format("{}.{}", path.string(), gettid());
    const TokenFileHeader header{.length = length, .complement = ~length};
    env_.make_directory(path_);
    env_.make_directory(path.parent_path().parent_path());
    env_.make_directory(path.parent_path());
    const auto write = [&] {
        File file = File::create(temporary, env_);
        file.write(std::as_bytes(std::span(&header, 1)));
        file.write(std::as_bytes(pages));
    };
    replace_file(path, temporary, write, env_);
    remove_oldest(path.parent_path());
}

void TokenFiles::forget(const DocumentName& document, int64_t version) const {
    const fs::path folder = folder_of(document);
    const std::vector<fs::path> files = env_.list(folder);
    const auto is_outdated = [&](const fs::path& file) { return version_of_file(file) < version; };
    for (const fs::path& file : files | std::views::filter(is_outdated)) env_.remove(file);
    if (!files.empty() && std::ranges::all_of(files, is_outdated)) env_.remove(folder);
}

bool TokenFiles::clear(const std::optional<std::string>& tenant) const {
    const fs::path folder = tenant ? path_ / to_hex(tag_of(*tenant)) : path_;
    if (!env_.stat(folder)) return false;
    env_.remove(folder);
    return true;
}

fs::path TokenFiles::folder_of(const DocumentName& document) const {
    return path_ / to_hex(document.tenant) / to_hex(document.id);
}

fs::path TokenFiles::file_of(const Name& name) const {
    return folder_of(name.document) / fmt::format("{}-{}", name.version, to_hex(name.identity));
}

void TokenFiles::remove_oldest(const fs::path& folder) const {
    std::vector<std::pair<int64_t, fs::path>> files;
    for (const fs::path& file : env_.list(folder))
        files.emplace_back(env_.stat(file).value_or(FileStamp()).modified_ns, file);
    std::ranges::sort(files, std::greater());
    for (const auto& [modified, file] : files | std::views::drop(kFilesPerDocument)) env_.remove(file);
}

}  // namespace reprise::documents
