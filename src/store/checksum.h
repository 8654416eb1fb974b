#pragma once

#include <array>
#include <cstddef>
#include <memory>
#include <span>

struct XXH3_state_s;  // NOLINT(readability-identifier-naming)

namespace reprise::store {

/// XXH3-64, which finds damage at the speed of memory. It is no defence against a forger.
class Checksum {
public:
    using Value = std::array<std::byte, 8>;

    Checksum();
    void add(std::span<const std::byte> bytes);

    /// Of all that was added so far.
    [[nodiscard]] Value value() const;

private:
    std::unique_ptr<XXH3_state_s, void (*)(XXH3_state_s*)> state_;
};

}  // namespace reprise::store
