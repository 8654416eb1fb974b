#pragma once

#include <array>
#include <cstddef>
#include <memory>
#include <span>

namespace reprise::disk {

/// XXH3-64, which detects corruption at memory bandwidth. It is not cryptographic.
class Checksum {
public:
    using Value = std::array<std::byte, 8>;

    Checksum();
    Checksum(const Checksum&) = delete;
    Checksum& operator=(const Checksum&) = delete;
    ~Checksum();

    void add(std::span<const std::byte> bytes);

    /// The checksum of everything added so far.
    [[nodiscard]] Value value() const;

private:
    struct State;
    std::unique_ptr<State> state_;
};

}  // namespace reprise::disk
