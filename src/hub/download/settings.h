#pragma once

#include <chrono>
#include <filesystem>
#include <string>

#include "base/http_client.h"

namespace reprise::hub {

/// The hub's settings from environment variables, which mean the same as in huggingface_hub, and LLAMA_CACHE
/// the same as in llama.cpp. libcurl reads the proxy variables itself.
struct HubSettings {
    std::string endpoint;  ///< With no final slash.
    std::string token;     ///< Empty if there is none. Never shown.
    bool offline = false;
    std::chrono::seconds idle_timeout{30};
    std::filesystem::path cache;    ///< The Hugging Face cache, shared with other programs.
    std::filesystem::path imports;  ///< Where converted GGUF files go. Not shared.
    CaCertificates certificates;

    static HubSettings from_environment();
};

}  // namespace reprise::hub
