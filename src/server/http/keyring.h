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
    /// Keys of one `name` share a tenant. Without a name, a key has its own, which is known by its hash.
    /// Throws an Error that reads on from "line N" if the key has another name already.
    void add(std::string_view key, std::string_view name = {});

    [[nodiscard]] bool is_empty() const { return entries_.empty(); }

    /// The tenant of the key in `Authorization` or else `x-api-key`, if it is one of these. The time that
    /// this takes says nothing of them.
    [[nodiscard]] std::optional<std::string> tenant_of(const HttpRequest& request) const;

private:
    struct Entry {
        Key hash;
        std::string name;
    };

    [[nodiscard]] const Entry* find(std::string_view key) const;

    std::vector<Entry> entries_;
};

}  // namespace reprise::server
