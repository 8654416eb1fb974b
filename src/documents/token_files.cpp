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

/// A file is this header, a row for each section, and then their pages. It needs no format version, because a
/// Name's identity covers the program.
struct TokenFileHeader {
    uint64_t sections = 0;
    Key checksum{};  ///< Of the rows.
};

struct SectionRow {
    uint64_t begin = 0;
    uint64_t end = 0;
    uint64_t length = 0;  ///< In tokens.
};

Key checksum_of(std::span<const SectionRow> rows) {
    return Hasher().bytes(std::as_bytes(rows)).finish();
}

std::vector<PromptPage> all_pages(const Section& section) {
    return section.prompt.read_pages(0, divide_up(section.prompt.length, kv::kPageTokens));
}

/// Reads from the `held` pages that start at `offset` of the file.
std::vector<PromptPage> read_pages(Env& env, const fs::path& path, uint64_t offset, size_t held, size_t first,
                                   size_t count) try {
    std::vector<PromptPage> pages(std::min(count, held - std::min(held, first)));
    const size_t bytes = File::open(path, env).read_at(offset + first * sizeof(PromptPage),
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

std::vector<Section> TokenFiles::find(const Name& name) const try {
    File file = File::open(file_of(name), env_);
    const uint64_t file_bytes = file.stamp().bytes;
    TokenFileHeader header;
    file.read(std::as_writable_bytes(std::span(&header, 1)));
    if (header.sections > file_bytes / sizeof(SectionRow)) return {};
    std::vector<SectionRow> rows(header.sections);
    file.read(std::as_writable_bytes(std::span(rows)));
    if (header.checksum != checksum_of(rows)) return {};

    std::vector<Section> sections;
    uint64_t offset = sizeof header + std::span(rows).size_bytes();
    for (const auto& [begin, end, length] : rows) {
        const size_t pages = divide_up(length, kv::kPageTokens);
        sections.push_back({.begin = begin,
                            .end = end,
                            .prompt = {.length = length,
                                       .read_pages = std::bind_front(read_pages, std::ref(env_), file.path(),
                                                                     offset, pages)}});
        offset += pages * sizeof(PromptPage);
    }
    if (offset != file_bytes) sections.clear();
    return sections;
} catch (const IoError&) {
    return {};
}

void TokenFiles::save(const Name& name, std::span<const Section> sections) const {
    if (std::ranges::equal(find(name), sections, {}, all_pages, all_pages)) return;
    std::vector<SectionRow> rows;
    std::vector<PromptPage> pages;
    for (const Section& section : sections) {
        rows.push_back({.begin = section.begin, .end = section.end, .length = section.prompt.length});
        pages.append_range(all_pages(section));
    }

    const fs::path path = file_of(name);
    const fs::path temporary = fmt::format("{}.{}", path.string(), gettid());
    const TokenFileHeader header{.sections = rows.size(), .checksum = checksum_of(rows)};
    env_.make_directory(path_);
    env_.make_directory(path.parent_path().parent_path());
    env_.make_directory(path.parent_path());
    const auto write = [&] {
        File file = File::create(temporary, env_);
        file.write(std::as_bytes(std::span(&header, 1)));
        file.write(std::as_bytes(std::span(rows)));
        file.write(std::as_bytes(std::span(pages)));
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
