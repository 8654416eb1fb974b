#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/key.h"
#include "server/http/http.h"

namespace reprise::server {

/// The API keys that a server accepts, and the tenant of each. It holds only their hashes.
class ApiKeys {
public:
    /// Keys with the same `name` share a tenant. A key without a name gets a tenant of its own, named after
    /// its hash. Throws an Error, whose message follows "line N", if the key already has another name.
    void add(std::string_view key, std::string_view name = {}, Access access = Access::key);

    [[nodiscard]] bool is_empty() const { return entries_.empty(); }

    /// The tenant of the key in `Authorization` or else `x-api-key`, if that key is accepted. It takes
    /// constant time.
    [[nodiscard]] std::optional<std::string> tenant_of(const HttpRequest& request) const;

    /// What that key allows.
    [[nodiscard]] Access access_of(const HttpRequest& request) const;

private:
    struct Entry {
        Key hash;
        std::string name;
        Access access;
    };

    [[nodiscard]] const Entry* find(const HttpRequest& request) const;
    [[nodiscard]] const Entry* find(std::string_view key) const;

    std::vector<Entry> entries_;
};

}  // namespace reprise::server
