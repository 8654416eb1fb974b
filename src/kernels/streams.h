#pragma once

#include <cstddef>

namespace reprise::kernels {

/// Memory-bound kernels read this many streams in turn. A core's hardware prefetcher runs only a fixed
/// distance ahead of each, so on Intel four streams deliver about a third more bandwidth than one.
inline constexpr size_t kStreams = 4;

/// How many of them the matmul of one token should use on this CPU.
size_t matmul_streams();

}  // namespace reprise::kernels
