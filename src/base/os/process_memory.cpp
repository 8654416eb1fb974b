#include "base/os/process_memory.h"

#include <malloc.h>
#include <sys/resource.h>

#include <fstream>
#include <map>
#include <sstream>
#include <string>

namespace reprise {
namespace {

std::optional<uint64_t> resource_limit(int resource) {
    rlimit limit{};
    if (getrlimit(resource, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) return std::nullopt;
    return limit.rlim_cur;
}

}  // namespace

ProcessMemory ProcessMemory::read() {
    std::map<std::string, uint64_t> bytes;
    std::ifstream status("/proc/self/status");
    for (std::string line; std::getline(status, line);) {
        std::string name;
        if (uint64_t kib = 0; std::istringstream(line) >> name >> kib) bytes[name] = kib * 1024;
    }
    return {.anonymous = bytes["RssAnon:"] + bytes["RssShmem:"],
            .file_backed = bytes["RssFile:"],
            .peak = bytes["VmHWM:"],
            .address_space = {.bytes = bytes["VmSize:"], .limit = resource_limit(RLIMIT_AS)},
            .data = {.bytes = bytes["VmData:"], .limit = resource_limit(RLIMIT_DATA)}};
}

void release_free_heap() {
    malloc_trim(0);
}

void conserve_address_space() {
    if (resource_limit(RLIMIT_AS)) mallopt(M_ARENA_MAX, 1);  // NOLINT(concurrency-mt-unsafe)
}

}  // namespace reprise
