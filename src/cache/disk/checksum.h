#pragma once

#include <array>
#include <cstddef>
#include <memory>
#include <span>

namespace reprise::disk {

/// XXH3-64, which finds damage at the speed of memory. It is no defence against a forger.
class Checksum {
public:
    using Value = std::array<std::byte, 8>;

    Checksum();
    Checksum(const Checksum&) = delete;
    Checksum& operator=(const Checksum&) = delete;
    ~Checksum();

    void add(std::span<const std::byte> bytes);

    /// Of all that was added so far.
    [[nodiscard]] Value value() const;

private:
    struct State;
    std::unique_ptr<State> state_;
};

}  // namespace reprise::disk
