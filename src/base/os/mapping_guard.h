#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "base/os/pinned_file.h"

namespace reprise {

/// Makes it safe to read files that a library has mapped into memory. A mapping shows every write to its
/// file, and reading a page that was cut off the file raises SIGBUS. Under a guard such a page reads as
/// zeros, and read() turns both into an error. Any thread may call.
class MappingGuard {
public:
    /// The files must outlive this.
    explicit MappingGuard(std::vector<PinnedFile*> files);
    MappingGuard(const MappingGuard&) = delete;
    MappingGuard& operator=(const MappingGuard&) = delete;
    ~MappingGuard();

    /// Guards the files' present mappings, but for those of other guards. Call it whenever the library has
    /// changed them. Throws FileChanged if a page was missing since the last call.
    void find_mappings();

    [[nodiscard]] bool has_mappings() const;

    /// Calls `work`, which reads the mappings. Throws FileChanged, before it or in place of whatever it
    /// threw, unless they had the pinned bytes throughout. What it computed must then be dropped.
    void read(const std::function<void()>& work);

    /// Puts private, read-only memory with the same content in place of the pages that `bytes` lie in, so
    /// that they no longer depend on the file. Other threads may be reading them. Throws as read() does.
    void detach(std::span<const std::byte> bytes);

private:
    struct Mapping {
        uintptr_t begin;
        uintptr_t end;
        uint64_t offset;
        const PinnedFile* file;
    };

    static void catch_bus_errors();
    [[nodiscard]] const Mapping* mapping_at(uintptr_t address) const;
    bool fill_with_zeros(uintptr_t address);
    uint64_t verify();

    std::vector<PinnedFile*> files_;

    // One mutex is over these in all guards.
    std::vector<Mapping> mappings_;
    std::vector<Mapping> zeroed_;  ///< Pages that are still to be mapped again.
    uint64_t faults_ = 0;
};

}  // namespace reprise
