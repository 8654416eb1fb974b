#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

namespace reprise {

/// This process's limits under Linux cgroups, v1 or v2. An absent value means unlimited.
struct ControlGroup {
    std::optional<uint64_t> memory_bytes;
    std::optional<double> cores;

    /// The tightest limits among the process's groups and their ancestors. Tests pass another `root`.
    static ControlGroup read(const std::filesystem::path& root = "/");
};

}  // namespace reprise
