#pragma once

#include <chrono>
#include <filesystem>
#include <string>

namespace reprise::server {

/// How requests may give images.
struct ImageOptions {
    std::string marker = "<__media__>";  ///< Stands for an image in a `prompt_string`.
    bool fetches_urls = false;
    std::chrono::seconds url_timeout{10};
    std::filesystem::path folder;  ///< Of file:// URLs. Empty if they are refused.
};

}  // namespace reprise::server
