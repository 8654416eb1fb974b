#pragma once

#include <cstddef>
#include <cstdint>

namespace reprise {

inline constexpr uint64_t kMiB = uint64_t{1} << 20U;

/// The machine's memory, or the limit of this process's control group if that is less.
uint64_t memory_bytes();

/// The physical cores that this process may use, within its CPU quota. At least one.
size_t usable_cores();

}  // namespace reprise
