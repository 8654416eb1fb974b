#include "base/os/paging.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cstdint>

namespace reprise {
namespace {

/// Advice is only a hint, so a failure is ignored.
void advise(std::span<const std::byte> bytes, int advice) {
    const auto address = std::bit_cast<uintptr_t>(bytes.data());
    const size_t into_page = address % system_page_bytes();
    madvise(std::bit_cast<void*>(address - into_page), into_page + bytes.size(), advice);
}

}  // namespace

size_t system_page_bytes() {
    static const auto bytes = static_cast<size_t>(sysconf(_SC_PAGESIZE));
    return bytes;
}

void page_in(std::span<const std::byte> bytes) {
    constexpr int kPopulateRead = 22;  // MADV_POPULATE_READ of Linux 5.14, which older headers lack.
    advise(bytes, kPopulateRead);
}

void prefetch_pages(std::span<const std::byte> bytes) {
    // Linux cuts a request short at the disk's readahead size, and this is its default.
    constexpr size_t kRequestBytes = 128 * 1024UZ;
    for (size_t at = 0; at < bytes.size(); at += kRequestBytes)
        advise(bytes.subspan(at, std::min(kRequestBytes, bytes.size() - at)), MADV_WILLNEED);
}

}  // namespace reprise
