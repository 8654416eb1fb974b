#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

namespace reprise {

/// What Linux's control groups, of either version, allow this process. Absent limits are none.
struct ControlGroup {
    std::optional<uint64_t> memory_bytes;
    std::optional<double> cores;

    /// The tightest limits of the process's groups and of all above them. Tests pass another `root`.
    static ControlGroup read(const std::filesystem::path& root = "/");
};

}  // namespace reprise
