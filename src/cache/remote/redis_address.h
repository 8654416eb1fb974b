#pragma once

#include <string>

#include "base/http_client.h"

namespace reprise::remote {

/// What a redis:// or rediss:// URL says.
struct RedisAddress {
    /// Throws an `invalid` Error, as open_redis() does.
    static RedisAddress parse(const std::string& text);

    std::string host;
    std::string port;
    std::string user;
    std::string password;
    std::string database;

    bool uses_tls = false;
    CaCertificates authorities;
    std::string certificate_file;  ///< The client's, if it has one. Each new connection reads it.
    std::string key_file;          ///< Empty if the key is in `certificate_file`.
    std::string key_password;
};

}  // namespace reprise::remote
