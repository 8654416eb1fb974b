#include "server/http/api_keys.h"

#include <openssl/crypto.h>

#include <algorithm>
#include <cctype>
#include <span>

#include "base/error.h"

namespace reprise::server {
namespace {

Key hash_of(std::string_view key) {
    return Hasher().text("API key").text(key).finish();
}

/// The scheme may be in any case, or be left out.
std::string_view without_scheme(std::string_view authorization) {
    constexpr std::string_view kScheme = "bearer ";
    const auto lower = [](unsigned char letter) { return std::tolower(letter); };
    if (!std::ranges::equal(authorization.substr(0, kScheme.size()), kScheme, {}, lower))
        return authorization;
    return authorization.substr(
        std::min(authorization.find_first_not_of(' ', kScheme.size()), authorization.size()));
}

}  // namespace

void ApiKeys::add(std::string_view key, std::string_view name, Access access) {
    const Key hash = hash_of(key);
    const auto known = std::ranges::find(entries_, hash, &Entry::hash);
    if (known == entries_.end()) {
        entries_.push_back({.hash = hash, .name = std::string(name), .access = access});
        return;
    }
    known->access = std::max(known->access, access);
    if (known->name.empty()) {
        known->name = name;
    } else if (!name.empty() && name != known->name) {
        throw Error(ErrorKind::invalid, "gives a second name to an earlier key");
    }
}

std::optional<std::string> ApiKeys::tenant_of(const HttpRequest& request) const {
    const Entry* entry = find(request);
    if (entry == nullptr) return std::nullopt;
    return entry->name.empty() ? "key-" + to_hex(std::span(entry->hash).first(16)) : entry->name;
}

Access ApiKeys::access_of(const HttpRequest& request) const {
    const Entry* entry = find(request);
    return entry == nullptr ? Access::none : entry->access;
}

const ApiKeys::Entry* ApiKeys::find(const HttpRequest& request) const {
    const Entry* bearer = find(without_scheme(request.header("authorization")));
    const Entry* plain = find(request.header("x-api-key"));
    return bearer != nullptr ? bearer : plain;
}

const ApiKeys::Entry* ApiKeys::find(std::string_view key) const {
    const Key hash = hash_of(key);
    const Entry* found = nullptr;
    for (const Entry& entry : entries_) {
        if (CRYPTO_memcmp(entry.hash.data(), hash.data(), hash.size()) == 0) found = &entry;
    }
    return found;
}

}  // namespace reprise::server
