#pragma once

#include <cstddef>
#include <cstdint>

namespace reprise {

inline constexpr uint64_t kMiB = uint64_t{1} << 20U;

// Shorthands for the calls of Env::system() that have the same names.
uint64_t memory_bytes();
size_t usable_cores();

}  // namespace reprise
