#pragma once

#include <cstddef>
#include <span>
#include <utility>

namespace reprise {

/// An anonymous, zero-filled mapping, in huge pages if possible. It uses no RAM until it is touched.
class MappedMemory {
public:
    MappedMemory() = default;
    explicit MappedMemory(size_t bytes);
    MappedMemory(MappedMemory&& other) noexcept { *this = std::move(other); }
    MappedMemory& operator=(MappedMemory&& other) noexcept {
        std::swap(mapped_, other.mapped_);
        std::swap(bytes_, other.bytes_);
        return *this;
    }
    MappedMemory(const MappedMemory&) = delete;
    MappedMemory& operator=(const MappedMemory&) = delete;
    ~MappedMemory();

    [[nodiscard]] std::span<std::byte> bytes() const { return bytes_; }

private:
    std::span<std::byte> mapped_;
    std::span<std::byte> bytes_;  ///< The aligned part.
};

/// Returns to the system the pages that lie wholly in `bytes`. Private memory then reads as zeros, and a
/// mapped file is paged in again.
void release_memory(std::span<const std::byte> bytes);

constexpr size_t divide_up(size_t value, size_t divisor) {
    return (value + divisor - 1) / divisor;
}

constexpr size_t round_up(size_t value, size_t multiple) {
    return divide_up(value, multiple) * multiple;
}

}  // namespace reprise
