#include "base/os/mapped_memory.h"

#include <sys/mman.h>

#include <cstdint>
#include <new>

#include "base/os/paging.h"

namespace reprise {
namespace {

constexpr size_t kHugePage = size_t{2} << 20U;

size_t gap_to_alignment(const std::byte* address, size_t alignment) {
    const auto value = reinterpret_cast<uintptr_t>(address);
    return round_up(value, alignment) - value;
}

}  // namespace

MappedMemory::MappedMemory(size_t bytes) {
    const size_t size = bytes + kHugePage;
    void* start =
        mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (start == MAP_FAILED) throw std::bad_alloc();
    mapped_ = {static_cast<std::byte*>(start), size};
    bytes_ = mapped_.subspan(gap_to_alignment(mapped_.data(), kHugePage), bytes);
    madvise(bytes_.data(), bytes_.size(), MADV_HUGEPAGE);
}

MappedMemory::~MappedMemory() {
    if (!mapped_.empty()) munmap(mapped_.data(), mapped_.size());
}

void release_memory(std::span<const std::byte> bytes) {
    const size_t page = system_page_bytes();
    const size_t gap = gap_to_alignment(bytes.data(), page);
    if (bytes.size() < gap + page) return;
    madvise(const_cast<std::byte*>(&bytes[gap]), (bytes.size() - gap) / page * page, MADV_DONTNEED);
}

}  // namespace reprise
