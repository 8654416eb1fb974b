#include "peaks.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "peaks.cpp"
#include <hwy/foreach_target.h>

#include "kernels/formats-inl.h"

HWY_BEFORE_NAMESPACE();
namespace reprise::kernels::HWY_NAMESPACE {
namespace {

constexpr size_t kChains = 12;  // Enough to hide any instruction's latency.
constexpr size_t kRepeats = 100'000;

template <class Vector, class Advance>
HWY_INLINE double run_chains(Vector start, size_t operations, const Advance& advance) {
    Vector chains[kChains];
    REPRISE_UNROLLED
    for (Vector& chain : chains) chain = start;
    for (size_t repeat = 0; repeat < kRepeats; ++repeat) {
        REPRISE_UNROLLED
        for (Vector& chain : chains) {
            chain = advance(chain);
            pin(chain);
        }
    }
    return static_cast<double>(kRepeats * kChains * operations);
}

}  // namespace

double read_bytes(std::span<const std::byte> memory) {
    const size_t length = memory.size() / kStreams / kCacheLine * kCacheLine;
    for (size_t at = 0; at < length; at += kCacheLine) {
        REPRISE_UNROLLED
        for (size_t stream = 0; stream < kStreams; ++stream) {
            const std::byte* line = &memory[stream * length + at];
            prefetch<Need::soon>(line + 512, kCacheLine);
            Floats values = load(reinterpret_cast<const float*>(line));
            pin(values);
        }
    }
    return static_cast<double>(kStreams * length);
}

double multiply_floats() {
    Floats factor = splat(0.5F);
    pin(factor);
    return run_chains(factor, 2 * kLanes, [&](Floats sum) { return hn::MulAdd(factor, factor, sum); });
}

// Without an instruction for it, this leaves out the widening of sums, which narrow weights seldom need.
double multiply_bytes() {
    auto factor = hn::Set(kI8, 3);
    pin(factor);
    return run_chains(hn::Set(kI32, 1), 8 * kLanes, [&](Ints sum) {
        if constexpr (kHasByteDot) {
            return hn::SumOfMulQuadAccumulate(kI32, hn::BitCast(kU8, factor), factor, sum);
        } else {
            return hn::BitCast(kI32, hn::SatWidenMulPairwiseAdd(kI16, hn::BitCast(kU8, sum), factor));
        }
    });
}

}  // namespace reprise::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reprise::kernels {

HWY_EXPORT(read_bytes);
HWY_EXPORT(multiply_floats);
HWY_EXPORT(multiply_bytes);

}  // namespace reprise::kernels

namespace reprise::bench {

using namespace kernels;  // NOLINT(google-build-using-namespace): Highway's macros take plain names.

double read_bytes(std::span<const std::byte> memory) {
    return HWY_DYNAMIC_DISPATCH(read_bytes)(memory);
}

double multiply_floats() {
    return HWY_DYNAMIC_DISPATCH(multiply_floats)();
}

double multiply_bytes() {
    return HWY_DYNAMIC_DISPATCH(multiply_bytes)();
}

}  // namespace reprise::bench
#endif
