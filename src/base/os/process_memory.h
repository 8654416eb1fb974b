#pragma once

#include <cstdint>
#include <optional>

namespace reprise {

/// This process's memory at one moment, in bytes.
struct ProcessMemory {
    /// Addresses of one kind that are mapped, touched or not, and the resource limit on them.
    struct Mapped {
        uint64_t bytes = 0;
        std::optional<uint64_t> limit;
    };

    uint64_t anonymous = 0;    ///< In RAM, and with no file to go back to.
    uint64_t file_backed = 0;  ///< In RAM, but the system can drop it and read it again.
    uint64_t peak = 0;         ///< The most that those two have been together.
    Mapped address_space;      ///< All mappings, under RLIMIT_AS.
    Mapped data;               ///< The private, writable ones, under RLIMIT_DATA.

    static ProcessMemory read();
};

/// Gives the heap's free pages back to the system.
void release_free_heap();

/// Under RLIMIT_AS, makes all threads share the heap, as each would otherwise reserve 64 MiB of addresses for
/// its own. Call it before any thread starts.
void conserve_address_space();

}  // namespace reprise
