#pragma once

#include <cstddef>
#include <span>
#include <utility>

namespace reprise {

/// Zeroed memory straight from the system, in huge pages where it has them. It costs nothing until touched.
class Region {
public:
    Region() = default;
    explicit Region(size_t bytes);
    Region(Region&& other) noexcept { *this = std::move(other); }
    Region& operator=(Region&& other) noexcept {
        std::swap(mapped_, other.mapped_);
        std::swap(bytes_, other.bytes_);
        return *this;
    }
    Region(const Region&) = delete;
    Region& operator=(const Region&) = delete;
    ~Region();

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
