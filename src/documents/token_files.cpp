#include "documents/token_files.h"

#include <algorithm>
#include <functional>
#include <vector>

#include "base/log.h"
#include "base/os/file.h"
#include "base/os/mapped_memory.h"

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

}  // namespace

TokenFiles::TokenFiles(const fs::path& store, Env& env)
    : DerivedFiles(store / "tokens", kFilesPerDocument, env) {}

std::vector<Section> TokenFiles::find(const Name& name) const try {
    File file = File::open(file_of(name), env());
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
                                       .read_pages = std::bind_front(read_pages, std::ref(env()), file.path(),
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

    const TokenFileHeader header{.sections = rows.size(), .checksum = checksum_of(rows)};
    write(name, {std::as_bytes(std::span(&header, 1)), std::as_bytes(std::span(rows)),
                 std::as_bytes(std::span(pages))});
}

}  // namespace reprise::documents
