#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <string>
#include <string_view>

#include "temp_dir.h"

namespace reprise::fuzz {

/// Each target defines this. A finding is a crash, a failed assert, or an exception that is no Error.
void run(std::string_view input);

/// A file for readers that take a path.
inline const std::filesystem::path& scratch_file() {
    static const TempDir folder;
    static const std::filesystem::path path = folder.path() / "file";
    return path;
}

inline const std::filesystem::path& file_of(std::string_view bytes) {
    std::filesystem::remove(scratch_file());  // Some file systems sync a file that is overwritten.
    std::ofstream(scratch_file(), std::ios::binary) << bytes;
    return scratch_file();
}

inline std::string bytes_of(const std::filesystem::path& path) {
    std::ifstream file(path, std::ios::binary);
    return {std::istreambuf_iterator<char>(file), {}};
}

/// Reads `edits` as changes to a sound file, so that each input gets deep into its reader. An edit is four
/// bytes: what to do, where, and with which byte.
inline std::string edited(std::string file, std::string_view edits) {
    for (; edits.size() >= 4 && !file.empty(); edits.remove_prefix(4)) {
        const auto number = [&](size_t index) { return size_t{static_cast<uint8_t>(edits[index])}; };
        const size_t at = (number(1) + 256 * number(2)) % file.size();
        switch (number(0) % 8) {
            case 0:
                file.resize(at);
                break;
            case 1:
                file.erase(at, number(3));
                break;
            case 2:
                file.insert(at, file.substr(at, number(3)));
                break;
            default:
                file[at] = edits[3];
        }
    }
    return file;
}

}  // namespace reprise::fuzz

// NOLINTNEXTLINE(readability-identifier-naming,misc-definitions-in-headers): a target is one source file.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
    reprise::fuzz::run({reinterpret_cast<const char*>(data), size});
    return 0;
}
