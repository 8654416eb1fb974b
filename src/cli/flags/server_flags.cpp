#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <ranges>

#include "base/error.h"
#include "base/strings.h"
#include "cli/flags/api_keys.h"
#include "cli/flags/flag_groups.h"
#include "cli/flags/flag_values.h"

namespace reprise::cli {
namespace {

using Value = std::string_view;

/// Names with commas between them, less the spaces around each.
std::set<std::string> parse_names(Value list) {
    std::set<std::string> names;
    for (const std::string& name : parse_list(list)) {
        const size_t first = name.find_first_not_of(' ');
        if (first != std::string::npos)
            names.insert(name.substr(first, name.find_last_not_of(' ') + 1 - first));
    }
    return names;
}

void set_aliases(Options& to, Value value) {
    to.aliases = parse_names(value);
    to.alias = to.aliases.empty() ? "" : *to.aliases.begin();
}

void set_prefix(Options& to, Value value) {
    const auto is_plain = [](unsigned char letter) {
        return std::isalnum(letter) != 0 || Value("/-._~").contains(static_cast<char>(letter));
    };
    if (!value.empty() && (!value.starts_with('/') || !std::ranges::all_of(value, is_plain)))
        throw Error(ErrorKind::invalid, fmt::format("must be a path such as /llama, not {:?}", value));
    to.listening.prefix = value.substr(0, value.find_last_not_of('/') + 1);
}

/// As browsers send them: in lower case, and with no slash at the end.
void add_web_names(server::OriginPolicy::Names& to, Value list) {
    for (const std::string& name : parse_names(list))
        to.insert(in_lower_case(name.substr(0, name.find_last_not_of('/') + 1)));
}

void add_origins(Options& to, Value list) {
    add_web_names(to.listening.origins.allowed, list);
    for (const std::string& origin : to.listening.origins.allowed) {
        if (!origin.contains("://") && origin != "*" && origin != "localhost" && origin != "null")
            throw Error(
                ErrorKind::invalid,
                fmt::format("must be origins such as https://app.example, localhost or *, not {:?}", origin));
    }
}

void set_sleep(Options& to, Value value) {
    const int32_t seconds = parse_integer(value, -1);
    if (seconds == 0) throw Error(ErrorKind::invalid, "must be at least 1, or -1 for never");
    to.manager.sleeps_after = seconds > 0 ? std::optional(std::chrono::seconds(seconds)) : std::nullopt;
}

constexpr Command kServe = Command::serve;

constexpr auto kServerFlags = std::to_array<Flag>({
    {"--host", "HOST", "The address to listen on, or a Unix socket that ends in .sock (default: 127.0.0.1)",
     [](Options& to, Value value) { to.listening.host = parse_text(value); }, kServe},
    {"--port", "PORT", "The port to listen on; 0 picks a free one (default: 8080)",
     [](Options& to, Value value) {
         to.listening.port = static_cast<uint16_t>(parse_integer(value, 0, 65535));
     },
     kServe},
    {"--reuse-port", "", "Let other servers listen on the same port",
     [](Options& to, Value value) { to.listening.shares_port = parse_switch(value); }, kServe},
    {"--api-prefix", "PATH", "Serve all routes under this path", set_prefix, kServe},
    {"--api-key", "LIST", "Keys that clients must send. Each has its own cache and documents",
     [](Options& to, Value value) { add_key_list(to.listening.keys, value); }, kServe, "LLAMA_API_KEY"},
    {"--api-key-file", "PATH", "A file with KEY or KEY NAME on each line; keys of one name share",
     [](Options& to, Value value) { add_key_file(to.listening.keys, parse_text(value)); }, kServe},
    {"--admin-key", "LIST", "Keys that may also download and delete models",
     [](Options& to, Value value) { add_key_list(to.listening.keys, value, server::Access::admin); }, kServe},
    {"--admin-key-file", "PATH", "A file of those, in the same form as --api-key-file",
     [](Options& to, Value value) {
         add_key_file(to.listening.keys, parse_text(value), server::Access::admin);
     },
     kServe},
    {"--tenant", "NAME",
     "Whose documents and cache to serve without keys (default: default; network if the default store is "
     "served beyond loopback)",
     [](Options& to, Value value) { to.listening.tenant = parse_text(value); }, kServe},
    {"--cors-origins", "LIST", "Other origins whose pages may use the server; localhost or * (default: none)",
     add_origins, kServe},
    {"--cors-methods", "LIST", "The methods that they may use (default: all)",
     [](Options& to, Value value) { to.listening.origins.methods = parse_text(value); }, kServe},
    {"--cors-headers", "LIST", "The headers that they may send (default: *)",
     [](Options& to, Value value) { to.listening.origins.headers = parse_text(value); }, kServe},
    {"--cors-credentials", "", "Let them send cookies (the default)",
     [](Options& to, Value value) { to.listening.origins.allows_credentials = parse_switch(value); }, kServe},
    {"--no-cors-credentials", "", "Do not",
     [](Options& to, Value value) { to.listening.origins.allows_credentials = !parse_switch(value); },
     kServe},
    {"--allowed-hosts", "LIST", "Other names than localhost that reach a server on loopback without a key",
     [](Options& to, Value value) { add_web_names(to.listening.origins.hosts, value); }, kServe},
    {"--ssl-cert-file", "PATH", "Serve HTTPS with this PEM certificate",
     [](Options& to, Value value) { to.listening.certificate = parse_text(value); }, kServe},
    {"--ssl-key-file", "PATH", "Its private key",
     [](Options& to, Value value) { to.listening.private_key = parse_text(value); }, kServe},
    {"-to, --timeout", "SECONDS", "How long a client may stall while it sends or reads (default: 5)",
     [](Options& to, Value value) { to.listening.timeout = std::chrono::seconds(parse_integer(value, 1)); },
     kServe},
    {"-a, --alias", "LIST", "The model's names in replies (default: its repository or file name)",
     set_aliases, kServe},
    {"--tags", "LIST", "Labels for the model in /v1/models",
     [](Options& to, Value value) { to.tags = parse_names(value); }, kServe},
    {"--sleep-idle-seconds", "N", "Free the model's memory after this long without work (default: -1, never)",
     set_sleep, kServe},
    {"--ui, --webui", "", "Serve the web page (the default)",
     [](Options& to, Value value) { to.features.page = parse_switch(value); }, kServe},
    {"--no-ui, --no-webui", "", "Do not",
     [](Options& to, Value value) { to.features.page = !parse_switch(value); }, kServe},
    {"--metrics", "", "Serve /metrics for Prometheus",
     [](Options& to, Value value) { to.features.metrics = parse_switch(value); }, kServe,
     "LLAMA_ARG_ENDPOINT_METRICS"},
    {"--slots", "", "Serve GET /slots (the default)",
     [](Options& to, Value value) { to.features.slots = parse_switch(value); }, kServe,
     "LLAMA_ARG_ENDPOINT_SLOTS"},
    {"--no-slots", "", "Do not", [](Options& to, Value value) { to.features.slots = !parse_switch(value); },
     kServe, "LLAMA_ARG_NO_ENDPOINT_SLOTS"},
    {"--slot-save-path", "DIR", "The folder in which slots are saved (default: none, and they cannot be)",
     [](Options& to, Value value) { to.slot_folder = parse_text(value); }, kServe},
    {"--cache-prompt", "", "Use the cache for requests that do not say (the default)",
     [](Options& to, Value value) { to.defaults.uses_cache = parse_switch(value); }, kServe},
    {"--no-cache-prompt", "", "Use it only for those that ask with cache_prompt",
     [](Options& to, Value value) { to.defaults.uses_cache = !parse_switch(value); }, kServe},
    {"-r, --reverse-prompt", "TEXT", "A stop string for requests that give none; repeatable",
     [](Options& to, Value value) { to.defaults.stop.push_back(parse_text(value)); }, kServe},
    {"--spm-infill", "", "Give /infill's suffix before its prefix, as some models want",
     [](Options& to, Value value) { to.defaults.infills_suffix_first = parse_switch(value); }, kServe},
});

}  // namespace

std::span<const Flag> server_flags() {
    return kServerFlags;
}

}  // namespace reprise::cli
