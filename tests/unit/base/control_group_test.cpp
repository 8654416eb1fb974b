#include "base/os/control_group.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <fstream>
#include <map>
#include <string>

namespace reprise {
namespace {

namespace fs = std::filesystem;

/// The limits of a process in `groups`, where /sys/fs/cgroup holds `files`.
ControlGroup limits_of(const std::string& groups, std::map<std::string, std::string> files) {
    const fs::path root = fs::path(testing::TempDir()) / ("control-group-" + std::to_string(getpid()));
    files["../../../proc/self/cgroup"] = groups;
    for (const auto& [name, text] : files) {
        const fs::path file = (root / "sys/fs/cgroup" / name).lexically_normal();
        fs::create_directories(file.parent_path());
        std::ofstream(file) << text << '\n';
    }
    const ControlGroup limits = ControlGroup::read(root);
    fs::remove_all(root);
    return limits;
}

TEST(ControlGroup, TakesTheTightestLimitsAboveAService) {
    const ControlGroup limits = limits_of("0::/system.slice/reprise.service",
                                          {{"system.slice/cpu.max", "250000 100000"},
                                           {"system.slice/memory.max", "9000"},
                                           {"system.slice/reprise.service/cpu.max", "400000 100000"},
                                           {"system.slice/reprise.service/memory.max", "7000"},
                                           {"system.slice/other.service/cpu.max", "100000 100000"}});
    EXPECT_EQ(limits.cores, 2.5);
    EXPECT_EQ(limits.memory_bytes, 7000);
}

TEST(ControlGroup, ReadsVersionOneInAContainer) {
    const ControlGroup limits = limits_of("4:memory:/docker/abc\n2:cpu,cpuacct:/docker/abc\n0::/",
                                          {{"cpu,cpuacct/cpu.cfs_quota_us", "300000"},
                                           {"cpu,cpuacct/cpu.cfs_period_us", "100000"},
                                           {"memory/memory.limit_in_bytes", "5000"}});
    EXPECT_EQ(limits.cores, 3);
    EXPECT_EQ(limits.memory_bytes, 5000);
}

TEST(ControlGroup, HasNoLimitsWhereTheFilesSaySo) {
    const ControlGroup limits = limits_of("1:cpu:/\n0::/", {{"cpu.max", "max 100000"},
                                                            {"memory.max", "max"},
                                                            {"cpu/cpu.cfs_quota_us", "-1"},
                                                            {"cpu/cpu.cfs_period_us", "100000"}});
    EXPECT_EQ(limits.cores, std::nullopt);
    EXPECT_EQ(limits.memory_bytes, std::nullopt);
}

}  // namespace
}  // namespace reprise
