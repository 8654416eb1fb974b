#include "hub/download/settings.h"

#include <pwd.h>
#include <unistd.h>

#include <array>
#include <charconv>
#include <cstdlib>
#include <fstream>
#include <initializer_list>
#include <optional>

#include "base/error.h"
#include "hub/text.h"

namespace reprise::hub {
namespace {

namespace fs = std::filesystem;

/// The first of these variables that is set and not empty.
std::optional<std::string> variable(std::initializer_list<const char*> names) {
    for (const char* name : names) {
        const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): nothing of ours sets one.
        if (value != nullptr && *value != '\0') return value;
    }
    return std::nullopt;
}

fs::path home() {
    if (const auto value = variable({"HOME"})) return *value;
    passwd user{};
    passwd* found = nullptr;
    std::array<char, 4096> strings{};
    getpwuid_r(getuid(), &user, strings.data(), strings.size(), &found);
    if (found != nullptr) return user.pw_dir;
    throw Error(ErrorKind::invalid, "there is no home folder to keep models in: set HOME or XDG_CACHE_HOME");
}

std::optional<fs::path> path_variable(std::initializer_list<const char*> names) {
    return variable(names).transform([](const std::string& value) {
        return value.starts_with("~/") ? home() / value.substr(2) : fs::absolute(value);
    });
}

std::string token(const fs::path& hf_home) {
    if (const auto value = variable({"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"})) return trim(*value);
    std::string word;
    std::ifstream(path_variable({"HF_TOKEN_PATH"}).value_or(hf_home / "token")) >> word;
    return word;
}

// Our libcurl knows only the bundle that it was installed with, which lacks what an administrator added.
std::string ca_file() {
    if (auto value = variable({"SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE"})) return *value;
    for (const char* bundle : {"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt",
                               "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"}) {
        if (access(bundle, R_OK) == 0) return bundle;
    }
    return "";
}

}  // namespace

HubSettings HubSettings::from_environment() {
    const std::optional<fs::path> xdg = path_variable({"XDG_CACHE_HOME"});
    const fs::path caches = xdg ? *xdg : home() / ".cache";
    const fs::path hf_home = path_variable({"HF_HOME"}).value_or(caches / "huggingface");
    const std::string offline = to_upper(variable({"HF_HUB_OFFLINE"}).value_or(""));
    HubSettings settings{
        .endpoint = variable({"HF_ENDPOINT"}).value_or("https://huggingface.co"),
        .token = hub::token(hf_home),
        .offline = offline == "1" || offline == "ON" || offline == "YES" || offline == "TRUE",
        .cache = path_variable({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}).value_or(hf_home / "hub"),
        .imports = caches / "reprise" / "imports",
        .ca_file = hub::ca_file(),
        .ca_folder = variable({"SSL_CERT_DIR"}).value_or("")};
    while (settings.endpoint.ends_with('/')) settings.endpoint.pop_back();

    const std::string limit = variable({"HF_HUB_DOWNLOAD_TIMEOUT"}).value_or("");
    uint16_t seconds = 0;
    std::from_chars(std::to_address(limit.begin()), std::to_address(limit.end()), seconds);
    if (seconds > 0) settings.stall_limit = std::chrono::seconds(seconds);
    return settings;
}

}  // namespace reprise::hub
