#include "cli/commands/folder_files.h"

#include <fmt/format.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <span>

#include "base/key.h"
#include "base/utf8.h"

namespace reprise::cli {
namespace {

namespace fs = std::filesystem;

constexpr size_t kLongestId = 255;
constexpr std::string_view kFileScheme = "file://";

std::string escaped(const std::string& name) {
    const bool is_utf8 = utf8::is_valid(name);
    std::string text;
    for (const char letter : name) {
        const auto byte = static_cast<unsigned char>(letter);
        const bool fits = byte >= ' ' && byte != 0x7F && (is_utf8 || byte < 0x80);
        text += fits ? std::string(1, letter) : fmt::format("%{:02X}", byte);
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
    return fmt::format("{}~{}~{}", head, to_hex(std::span(hash).first(8)), tail);
}

std::string host_name() {
    std::array<char, HOST_NAME_MAX + 1> name{};
    gethostname(name.data(), name.size() - 1);
    return escaped(name.data());
}

}  // namespace

std::string id_for(const std::string& name) {
    return shortened(escaped(name));
}

std::string escaped_path(const fs::path& path) {
    std::string text;
    for (const fs::path& part : path) text += (text.empty() ? "" : "/") + escaped(part);
    return text;
}

FileUrls::FileUrls(bool names_host) : host_(host_name()), names_host_(names_host) {}

// The last part is not resolved: a link in a folder is that folder's file, wherever it leads.
std::string FileUrls::of(const fs::path& file) const {
    const fs::path whole = fs::absolute(file);
    std::error_code unresolved;
    fs::path folder = fs::canonical(whole.parent_path(), unresolved);
    if (unresolved) folder = whole.parent_path();
    std::string url = fmt::format("{}{}", kFileScheme, names_host_ ? host_ : "");
    for (const fs::path& part : folder.relative_path()) url += '/' + escaped(part);
    return url + '/' + escaped(whole.filename());
}

std::optional<std::string> FileUrls::path_in(std::string_view url) const {
    if (!url.starts_with(kFileScheme)) return std::nullopt;
    url.remove_prefix(kFileScheme.size());
    const std::string_view host = url.substr(0, url.find('/'));
    if (!host.empty() && host != host_) return std::nullopt;
    return std::string(url.substr(host.size()));
}

}  // namespace reprise::cli
