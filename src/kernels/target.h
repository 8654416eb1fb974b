#pragma once

#include <string>
#include <string_view>
#include <vector>

/// Batch-invariant SIMD kernels: results do not depend on the batch, tile, thread or vector width. A lane is
/// one output element or one of 16 fixed partial sums, sums run in a fixed order, integer dot products never
/// saturate, and `exp` is our own.
namespace reprise::kernels {

/// Part of every cache key. Raise it whenever any result changes by a bit.
inline constexpr int kNumericsRevision = 4;

/// The instruction set that the kernels run on.
struct Target {
    std::string name;
    bool has_fma = false;  ///< All targets with a fused multiply-add give the same bits.
};

Target current_target();

/// Whether that is the target "AMX": AVX-512 with Intel's matrix unit beside it.
bool uses_amx();

/// The names of the targets that this machine runs, best first.
std::vector<std::string> available_targets();

/// Switches to one of them, for tests and benchmarks. No kernel may be running.
void select_target(std::string_view name);

}  // namespace reprise::kernels
