#include "hub/download/listing.h"

#include <fmt/format.h>
#include <openssl/evp.h>

#include <algorithm>
#include <array>
#include <ranges>
#include <utility>

#include "base/error.h"
#include "base/key.h"
#include "base/log.h"
#include "hub/text.h"

namespace reprise::hub {
namespace {

constexpr uint64_t kCachedFormat = 1;

bool is_hex(std::string_view text, size_t digits) {
    return text.size() == digits && text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

/// Whether `name` stays inside the folder that it is joined to, and is safe to print.
bool is_safe(std::string_view name) {
    if (name.empty() || name.contains('\\') || std::ranges::any_of(name, is_control)) return false;
    return std::ranges::none_of(std::views::split(name, '/'), [](const auto& range) {
        const std::string_view part(range);
        return part.empty() || part == "." || part == "..";
    });
}

void add(RepositoryListing& listing, const std::string& name, RepositoryListing::Entry entry) {
    if (is_safe(name)) {
        listing.files[name] = std::move(entry);
    } else {
        log::warning("ignoring a file with the unsafe name {}", quote(name));
    }
}

}  // namespace

bool is_commit(std::string_view text) {
    return is_hex(text, 40);
}

bool RepositoryListing::Entry::has_checksum() const {
    return is_hex(id(), sha256.empty() ? 40 : 64);
}

std::set<std::string> RepositoryListing::names() const {
    return std::views::keys(files) | std::ranges::to<std::set<std::string>>();
}

void RepositoryListing::add_page(const JsonField& page) {
    for (const JsonField& item : page.items()) {
        if (item["type"].text() != "file") continue;
        add(*this, item["path"].text(),
            {.bytes = item["lfs"]["size"].or_else(item["size"]).count(),
             .git_id = item["oid"].text_or(""),
             .sha256 = item["lfs"]["oid"].text_or(""),
             .xet_hash = item["xetHash"].text_or("")});
    }
}

std::string RepositoryListing::to_cached() const {
    std::string entries;
    for (const auto& [name, entry] : files) {
        std::string fields = fmt::format(R"("size": {}, "blob_id": {})", entry.bytes, quote(entry.git_id));
        if (!entry.sha256.empty()) {
            fields += fmt::format(R"(, "lfs_sha256": {}, "lfs_size": {})", quote(entry.sha256), entry.bytes);
        }
        if (!entry.xet_hash.empty()) fields += fmt::format(R"(, "xet_hash": {})", quote(entry.xet_hash));
        append(entries, ",\n", fmt::format("{}: {{{}}}", quote(name), fields));
    }
    return fmt::format(R"({{"format_version": {}, "files": {{{}}}}})", kCachedFormat, entries);
}

RepositoryListing RepositoryListing::from_cached(std::string commit, const JsonField& cached) {
    if (cached["format_version"].count() != kCachedFormat) cached["format_version"].fail_invalid("1");
    RepositoryListing listing{.commit = std::move(commit)};
    for (const auto& [name, entry] : cached["files"].fields()) {
        add(listing, name,
            {.bytes = entry["size"].count(),
             .git_id = entry["blob_id"].text(),
             .sha256 = entry["lfs_sha256"].text_or(""),
             .xet_hash = entry["xet_hash"].text_or("")});
    }
    return listing;
}

FileVerifier::FileVerifier(const RepositoryListing::Entry& entry)
    : context_(EVP_MD_CTX_new(), EVP_MD_CTX_free), expected_(entry.id()) {
    const bool is_in_git = entry.sha256.empty();
    if (!context_ ||
        EVP_DigestInit_ex2(context_.get(), is_in_git ? EVP_sha1() : EVP_sha256(), nullptr) != 1) {
        throw Error(ErrorKind::internal,
                    "OpenSSL cannot check downloads: check its configuration (OPENSSL_CONF)");
    }
    if (is_in_git) {
        const std::string header = fmt::format("blob {}{}", entry.bytes, '\0');
        add(std::as_bytes(std::span(header)));
    }
}

void FileVerifier::add(std::span<const std::byte> data) {
    EVP_DigestUpdate(context_.get(), data.data(), data.size());
}

bool FileVerifier::matches() {
    std::array<unsigned char, EVP_MAX_MD_SIZE> digest{};
    unsigned size = 0;
    EVP_DigestFinal_ex(context_.get(), digest.data(), &size);
    return to_hex(std::as_bytes(std::span(digest).first(size))) == expected_;
}

}  // namespace reprise::hub
