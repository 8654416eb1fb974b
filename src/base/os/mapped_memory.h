#pragma once

#include <cstddef>
#include <span>
#include <utility>

namespace reprise {

/// Zeroed memory straight from the system, in huge pages where it has them. It costs nothing until touched.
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

/// Gives the system back the pages that lie wholly in `bytes`. Private memory reads as zeros afterwards;
/// a mapped file is read again.
void release_memory(std::span<const std::byte> bytes);

constexpr size_t divide_up(size_t value, size_t divisor) {
    return (value + divisor - 1) / divisor;
}

constexpr size_t round_up(size_t value, size_t multiple) {
    return divide_up(value, multiple) * multiple;
}

}  // namespace reprise
