#include "core/machine.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <format>
#include <fstream>
#include <set>
#include <string>

namespace reprise {

uint64_t memory_bytes() {
    const auto physical = static_cast<uint64_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
    uint64_t limit = 0;  // The file says "max" when there is none.
    return std::ifstream("/sys/fs/cgroup/memory.max") >> limit ? std::min(physical, limit) : physical;
}

size_t usable_cores() {
    cpu_set_t allowed{};
    sched_getaffinity(0, sizeof allowed, &allowed);
    std::set<std::string> cores;
    for (size_t cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
        if (!CPU_ISSET(cpu, &allowed)) continue;
        std::string siblings = std::to_string(cpu);
        std::ifstream(std::format("/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list", cpu)) >>
            siblings;
        cores.insert(siblings);
    }
    size_t count = cores.size();
    size_t quota = 0;
    size_t period = 0;
    if (std::ifstream("/sys/fs/cgroup/cpu.max") >> quota >> period && period > 0) {
        count = std::min(count, quota / period);
    }
    return std::max<size_t>(count, 1);
}

}  // namespace reprise
