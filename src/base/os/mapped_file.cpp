#include "base/os/mapped_file.h"

#include <sys/mman.h>

#include <bit>
#include <cerrno>
#include <new>

namespace reprise {

MappedFile::MappedFile(size_t bytes)
    : memory_(bytes), trap_([this](uintptr_t address) { return repair(address); }) {}

void MappedFile::map(const File& file, Pages pages) {
    const std::scoped_lock lock(mutex_);
    has_faulted_ = false;
    if (mmap(bytes().data(), bytes().size(), PROT_READ, MAP_SHARED | MAP_FIXED, file.descriptor(), 0) ==
        MAP_FAILED) {
        const int failure = errno;
        if (!map_zeros()) throw std::bad_alloc();
        throw IoError("map", file.path(), failure);
    }
    if (pages == Pages::huge) madvise(bytes().data(), bytes().size(), MADV_HUGEPAGE);
}

void MappedFile::clear() {
    const std::scoped_lock lock(mutex_);
    has_faulted_ = false;
    if (!map_zeros()) throw std::bad_alloc();
}

bool MappedFile::has_faulted() const {
    const std::scoped_lock lock(mutex_);
    return has_faulted_;
}

bool MappedFile::map_zeros() const {
    constexpr int kFlags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED;
    if (mmap(bytes().data(), bytes().size(), PROT_READ | PROT_WRITE, kFlags, -1, 0) == MAP_FAILED)
        return false;
    madvise(bytes().data(), bytes().size(), MADV_HUGEPAGE);
    return true;
}

bool MappedFile::repair(uintptr_t address) {
    if (address - std::bit_cast<uintptr_t>(bytes().data()) >= bytes().size()) return false;
    const std::scoped_lock lock(mutex_);
    has_faulted_ = true;
    return map_zeros();
}

}  // namespace reprise
