#pragma once

#include <chrono>
#include <filesystem>
#include <string>

#include "base/http_client.h"

namespace reprise::hub {

/// What the environment says about the hub. The variables mean what they do to huggingface_hub.
/// Proxies are left to libcurl, which reads their variables itself.
struct HubSettings {
    std::string endpoint;  ///< With no final slash.
    std::string token;     ///< Empty if there is none. Never shown.
    bool offline = false;
    std::chrono::seconds stall_limit{30};
    std::filesystem::path cache;    ///< The Hugging Face cache, shared with other programs.
    std::filesystem::path imports;  ///< Ours alone.
    CaCertificates certificates;

    static HubSettings from_environment();
};

}  // namespace reprise::hub
