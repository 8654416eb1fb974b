#include "cli/folder_files.h"

#include <algorithm>
#include <format>
#include <span>

#include "core/error.h"
#include "core/key.h"
#include "core/utf8.h"

namespace reprise::cli {
namespace {

namespace fs = std::filesystem;

constexpr size_t kLongestId = 255;

std::string escaped(const std::string& name) {
    const bool is_utf8 = utf8::is_valid(name);
    std::string text;
    for (const char letter : name) {
        const auto byte = static_cast<unsigned char>(letter);
        const bool fits = byte >= ' ' && byte != 0x7F && (is_utf8 || byte < 0x80);
        text += fits ? std::string(1, letter) : std::format("%{:02X}", byte);
    }
    return text;
}

std::string shortened(const std::string& id) {
    if (id.size() <= kLongestId) return id;
    constexpr size_t kHead = 160;
    constexpr size_t kTail = 64;
    std::string head = id.substr(0, kHead);
    head.resize(head.size() - utf8::unfinished_tail(head));
    std::string_view tail = std::string_view(id).substr(id.size() - kTail);
    while (!utf8::is_valid(tail)) tail.remove_prefix(1);
    const Key hash = Hasher().text(id).finish();
    return std::format("{}~{}~{}", head, to_hex(std::span(hash).first(8)), tail);
}

void add_files(const fs::path& folder, const std::string& prefix, const fs::path& store, FolderFiles& found) {
    std::error_code fault;
    for (fs::directory_iterator entry(folder, fault), end; !fault && entry != end; entry.increment(fault)) {
        const std::string name = entry->path().filename();
        if (name.starts_with('.')) continue;
        std::error_code ignored;
        const fs::file_status status = entry->status(ignored);
        if (fs::is_directory(status)) {
            if (!entry->is_symlink(ignored) && !fs::equivalent(*entry, store, ignored))
                add_files(*entry, prefix + escaped(name) + '/', store, found);
        } else if (!fs::is_other(
                       status)) {  // A broken link is listed, so that reading it says what is wrong.
            found.sources.push_back({.file = entry->path(), .id = shortened(prefix + escaped(name))});
        }
    }
    if (fault) found.faults.push_back(std::format("cannot list {}: {}", folder.string(), fault.message()));
}

}  // namespace

std::string id_for(const std::string& name) {
    return shortened(escaped(name));
}

FolderFiles list_files(const fs::path& folder, const std::string& prefix, const fs::path& store) {
    std::error_code ignored;
    if (!fs::exists(folder, ignored))
        throw Error(Fault::not_found, std::format("{} does not exist", folder.string()));
    if (!fs::is_directory(folder, ignored))
        throw Error(Fault::invalid,
                    std::format("{} is no folder: `reprise doc add` takes files", folder.string()));
    FolderFiles found;
    add_files(folder, prefix, store, found);
    std::ranges::sort(found.sources, {}, &Source::id);
    return found;
}

}  // namespace reprise::cli
