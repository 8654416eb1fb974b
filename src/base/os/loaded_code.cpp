#include "base/os/loaded_code.h"

#include <link.h>
#include <sys/utsname.h>

#include <algorithm>
#include <bit>
#include <cassert>
#include <cstdint>
#include <span>

namespace reprise {
namespace {

std::span<const ElfW(Phdr)> segments_of(const dl_phdr_info& object) {
    return {object.dlpi_phdr, object.dlpi_phnum};
}

dl_phdr_info object_at(const void* address) {
    struct Search {
        uintptr_t address;
        dl_phdr_info found;
    } search{.address = std::bit_cast<uintptr_t>(address), .found = {}};
    const auto visit = [](dl_phdr_info* object, size_t /*size*/, void* data) {
        Search& state = *static_cast<Search*>(data);
        state.found = *object;
        const auto holds_address = [&](const ElfW(Phdr) & segment) {
            return segment.p_type == PT_LOAD &&
                   state.address - object->dlpi_addr - segment.p_vaddr < segment.p_memsz;
        };
        return std::ranges::any_of(segments_of(*object), holds_address) ? 1 : 0;
    };
    const bool is_found = dl_iterate_phdr(visit, &search) != 0;
    assert(is_found);
    return search.found;
}

}  // namespace

std::filesystem::path library_path(const void* address) {
    return object_at(address).dlpi_name;
}

Key code_digest(const void* address) {
    const dl_phdr_info object = object_at(address);
    Hasher hasher;
    for (const ElfW(Phdr) & segment : segments_of(object)) {
        if (segment.p_type != PT_LOAD || (segment.p_flags & PF_W) != 0) continue;
        // The first segment has the file's header and the search path. Only some linkers put the code there
        // too.
        if (segment.p_offset == 0 && (segment.p_flags & PF_X) == 0) continue;
        hasher.bytes({std::bit_cast<const std::byte*>(object.dlpi_addr + segment.p_vaddr), segment.p_filesz});
    }
    return hasher.finish();
}

std::string cpu_architecture() {
    utsname system{};
    uname(&system);
    return system.machine;
}

}  // namespace reprise
