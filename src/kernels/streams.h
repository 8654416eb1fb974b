#pragma once

#include <cstddef>

namespace reprise::kernels {

/// Kernels that are bound by memory read this many places in turn. A core's own prefetcher runs only so far
/// ahead of each, and so delivers about a third more from four than from one.
inline constexpr size_t kStreams = 4;

}  // namespace reprise::kernels
