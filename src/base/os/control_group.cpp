#include "base/os/control_group.h"

#include <algorithm>
#include <fstream>
#include <string>

namespace reprise {
namespace {

namespace fs = std::filesystem;

template <class T>
void tighten(std::optional<T>& limit, T value) {
    limit = std::min(limit.value_or(value), value);
}

/// Where there is no limit, version 2 says "max", and version 1 says -1 or a huge number.
void read_folder(const fs::path& folder, ControlGroup& limits) {
    for (const char* name : {"memory.max", "memory.high", "memory.limit_in_bytes"}) {
        if (uint64_t bytes = 0; std::ifstream(folder / name) >> bytes) tighten(limits.memory_bytes, bytes);
    }
    double quota = 0;
    double period = 0;
    if (!(std::ifstream(folder / "cpu.max") >> quota >> period)) {
        std::ifstream(folder / "cpu.cfs_quota_us") >> quota;
        std::ifstream(folder / "cpu.cfs_period_us") >> period;
    }
    if (quota > 0 && period > 0) tighten(limits.cores, quota / period);
}

}  // namespace

// Each line is NUMBER:CONTROLLERS:PATH. A container may have its own group mounted as the root, in which case
// PATH does not exist.
ControlGroup ControlGroup::read(const fs::path& root) {
    ControlGroup limits;
    std::ifstream groups(root / "proc/self/cgroup");
    for (std::string number, controllers, path; std::getline(groups, number, ':') &&
                                                std::getline(groups, controllers, ':') &&
                                                std::getline(groups, path);) {
        fs::path folder = root / "sys/fs/cgroup" / controllers;
        read_folder(folder, limits);
        for (const fs::path& part : fs::path(path).relative_path()) read_folder(folder /= part, limits);
    }
    return limits;
}

}  // namespace reprise
