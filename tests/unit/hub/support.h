#pragma once

#include <gmock/gmock.h>

#include <filesystem>
#include <fstream>
#include <string>
#include <string_view>

#include "base/error.h"

namespace reprise::hub {

/// Matches a function that throws an Error whose message holds `text`.
inline auto fails_with(const std::string& text) {
    return testing::ThrowsMessage<Error>(testing::HasSubstr(text));
}

inline void write_file(const std::filesystem::path& path, std::string_view content) {
    std::filesystem::create_directories(path.parent_path());
    std::ofstream(path, std::ios::binary) << content;
}

/// The bytes of a safetensors file.
inline std::string safetensors(std::string_view header, std::string_view data) {
    std::string file;
    for (size_t byte = 0; byte < 8; ++byte) file += static_cast<char>(header.size() >> (8 * byte));
    return file.append(header).append(data);
}

}  // namespace reprise::hub
