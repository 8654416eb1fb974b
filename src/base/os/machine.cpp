#include "base/os/machine.h"

#include <fmt/format.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <set>
#include <string>

#include "base/os/control_group.h"

namespace reprise {

uint64_t memory_bytes() {
    const auto physical = static_cast<uint64_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
    return std::min(physical, ControlGroup::read().memory_bytes.value_or(physical));
}

size_t usable_cores() {
    cpu_set_t allowed{};
    sched_getaffinity(0, sizeof allowed, &allowed);
    std::set<std::string> cores;
    for (size_t cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
        if (!CPU_ISSET(cpu, &allowed)) continue;
        std::string siblings = std::to_string(cpu);
        std::ifstream(fmt::format("/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list", cpu)) >>
            siblings;
        cores.insert(siblings);
    }
    size_t count = cores.size();
    if (const auto quota = ControlGroup::read().cores) count = std::min(count, static_cast<size_t>(*quota));
    return std::max<size_t>(count, 1);
}

}  // namespace reprise
