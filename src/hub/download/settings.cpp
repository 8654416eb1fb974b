#include "hub/download/settings.h"

#include <pwd.h>
#include <unistd.h>

#include <array>
#include <charconv>
#include <fstream>
#include <initializer_list>
#include <optional>

#include "base/env_var.h"
#include "base/error.h"
#include "hub/text.h"

namespace reprise::hub {
namespace {

namespace fs = std::filesystem;

fs::path home() {
    if (const auto value = env_var({"HOME"})) return *value;
    passwd user{};
    passwd* found = nullptr;
    std::array<char, 4096> strings{};
    getpwuid_r(getuid(), &user, strings.data(), strings.size(), &found);
    if (found != nullptr) return user.pw_dir;
    throw Error(ErrorKind::invalid, "there is no home folder to keep models in: set HOME or XDG_CACHE_HOME");
}

std::optional<fs::path> path_variable(std::initializer_list<const char*> names) {
    return env_var(names).transform([](const std::string& value) {
        return value.starts_with("~/") ? home() / value.substr(2) : fs::absolute(value);
    });
}

std::string token(const fs::path& hf_home) {
    if (const auto value = env_var({"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"})) return trim(*value);
    std::string word;
    std::ifstream(path_variable({"HF_TOKEN_PATH"}).value_or(hf_home / "token")) >> word;
    return word;
}

}  // namespace

HubSettings HubSettings::from_environment() {
    const std::optional<fs::path> xdg = path_variable({"XDG_CACHE_HOME"});
    const fs::path caches = xdg ? *xdg : home() / ".cache";
    const fs::path hf_home = path_variable({"HF_HOME"}).value_or(caches / "huggingface");
    const std::string offline = to_upper(env_var({"HF_HUB_OFFLINE"}).value_or(""));
    HubSettings settings{
        .endpoint = env_var({"HF_ENDPOINT"}).value_or("https://huggingface.co"),
        .token = hub::token(hf_home),
        .offline = offline == "1" || offline == "ON" || offline == "YES" || offline == "TRUE",
        .cache =
            path_variable({"LLAMA_CACHE", "HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}).value_or(hf_home / "hub"),
        .imports = caches / "reprise" / "imports",
        .certificates = CaCertificates::from_environment()};
    while (settings.endpoint.ends_with('/')) settings.endpoint.pop_back();

    const std::string limit = env_var({"HF_HUB_DOWNLOAD_TIMEOUT"}).value_or("");
    uint16_t seconds = 0;
    std::from_chars(std::to_address(limit.begin()), std::to_address(limit.end()), seconds);
    if (seconds > 0) settings.idle_timeout = std::chrono::seconds(seconds);
    return settings;
}

}  // namespace reprise::hub
