#pragma once

#include <cstddef>
#include <cstdint>
#include <mutex>
#include <span>

#include "base/os/bus_error_trap.h"
#include "base/os/file.h"
#include "base/os/mapped_memory.h"

namespace reprise {

/// A fixed range of addresses that shows either the start of a file, read-only, or private memory, as it does
/// at first. It can be switched while other threads read it. Any thread may call.
///
/// A page that the file cannot supply raises no SIGBUS: the whole range turns into zeros, and has_faulted()
/// says so.
class MappedFile {
public:
    enum class Pages : uint8_t {
        small,  ///< A fault reads little more than it needs.
        huge,   ///< Faster to stream through. They need a file system with large folios, such as XFS.
    };

    explicit MappedFile(size_t bytes);

    [[nodiscard]] std::span<std::byte> bytes() const { return memory_.bytes(); }

    /// Throws IoError if the file cannot be mapped. The range is then private memory.
    void map(const File& file, Pages pages);

    /// Switches to fresh private memory, which is writable and reads as zeros.
    void clear();

    /// Since the last map() or clear().
    [[nodiscard]] bool has_faulted() const;

private:
    [[nodiscard]] bool map_zeros() const;
    bool repair(uintptr_t address);

    MappedMemory memory_;
    mutable std::mutex mutex_;
    bool has_faulted_ = false;
    BusErrorTrap trap_;
};

}  // namespace reprise
