#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace reprise::cache {

/// The slowest tier that a request's cached prefix came from.
enum class CacheTier : uint8_t { none, ram, disk, remote };

constexpr std::string_view name(CacheTier tier) {
    constexpr std::array kNames{"none", "ram", "disk", "remote"};
    return kNames.at(static_cast<size_t>(tier));
}

}  // namespace reprise::cache
