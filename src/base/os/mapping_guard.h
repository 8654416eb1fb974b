#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "base/os/bus_error_trap.h"
#include "base/os/pinned_file.h"

namespace reprise {

/// Makes it safe to read files that llama.cpp has memory-mapped. A mapping reflects every write to its file,
/// and reading a page beyond the end of a truncated file raises SIGBUS. Under a guard such a page reads as
/// zeros, and read() turns both cases into an error. Any thread may call.
class MappingGuard {
public:
    /// The files must outlive this.
    explicit MappingGuard(std::vector<PinnedFile*> files);
    MappingGuard(const MappingGuard&) = delete;
    MappingGuard& operator=(const MappingGuard&) = delete;
    ~MappingGuard();

    /// Guards the files' current mappings, except those that another guard has. Call it whenever llama.cpp
    /// has mapped or unmapped them. Throws FileChanged if a page was missing since the last call.
    void find_mappings();

    [[nodiscard]] bool has_mappings() const;

    /// Calls `work`, which reads the mappings. Throws FileChanged unless they held the pinned bytes
    /// throughout: either before `work`, or in place of whatever it threw. Its results must then be
    /// discarded.
    void read(const std::function<void()>& work);

    /// Replaces the pages that contain `bytes` with a private, read-only copy, so that they no longer depend
    /// on the file. Other threads may be reading them. Throws as read() does.
    void detach(std::span<const std::byte> bytes);

private:
    struct Mapping {
        uintptr_t begin;
        uintptr_t end;
        uint64_t offset;
        const PinnedFile* file;
    };

    [[nodiscard]] const Mapping* mapping_at(uintptr_t address) const;
    bool fill_with_zeros(uintptr_t address);
    uint64_t verify();

    std::vector<PinnedFile*> files_;

    // One global mutex protects these in all guards.
    std::vector<Mapping> mappings_;
    std::vector<Mapping> zeroed_;  ///< Zero-filled pages that have yet to be mapped to their file again.
    uint64_t faults_ = 0;

    BusErrorTrap trap_;
};

}  // namespace reprise
