#include "cache/remote/redis_address.h"

#include <fmt/format.h>

#include <map>
#include <optional>
#include <ranges>
#include <utility>

#include "base/error.h"
#include "base/os/env.h"

namespace reprise::remote {
namespace {

/// The options have redis-py's names, so that a URL that works there works here.
void read_tls_options(const std::string& query, RedisAddress& address) {
    const std::map<std::string, std::string*> options{{"ssl_ca_certs", &address.authorities.file},
                                                      {"ssl_certfile", &address.certificate_file},
                                                      {"ssl_keyfile", &address.key_file},
                                                      {"ssl_password", &address.key_password}};
    for (const auto part : std::views::split(query, '&')) {
        const std::string option(std::from_range, part);
        const std::string name = option.substr(0, option.find('='));
        if (!address.uses_tls || !options.contains(name) || name == option) {
            throw Error(ErrorKind::invalid,
                        "must have no options but ssl_certfile, ssl_keyfile, ssl_password and ssl_ca_certs, "
                        "and those only with rediss://");
        }
        const std::string& value = *options.at(name) = url_decode(option.substr(name.size() + 1));
        if (name != "ssl_password" && !Env::system().stat(value))
            throw Error(ErrorKind::invalid, fmt::format("must name a file that exists as its {}", name));
    }
    if (address.certificate_file.empty() && !address.key_file.empty())
        throw Error(ErrorKind::invalid, "must have an ssl_certfile beside its ssl_keyfile");
}

}  // namespace

RedisAddress RedisAddress::parse(const std::string& text) {
    const std::optional<Url> url = Url::parse(text, Url::Scheme::any);
    if (!url || url->path.find_first_not_of("0123456789", 1) != std::string::npos || !url->fragment.empty()) {
        throw Error(ErrorKind::invalid,
                    "must have the form redis://[[USER]:PASSWORD@]HOST[:PORT][/DATABASE], with any special "
                    "character in the password written as %XX");
    }
    RedisAddress address{.host = url->host,
                         .port = url->port.empty() ? "6379" : url->port,
                         .user = url->user,
                         .password = url->password,
                         .database = url->path.empty() ? "" : url->path.substr(1),
                         .uses_tls = text.starts_with("rediss:"),
                         .authorities = CaCertificates::from_environment()};
    // As for valkey-cli, a lone word before the host is the password.
    if (address.password.empty()) address.password = std::exchange(address.user, {});
    read_tls_options(url->query, address);
    return address;
}

}  // namespace reprise::remote
