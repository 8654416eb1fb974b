// Vector types, and the arithmetic that must round alike at every vector width.
// Highway includes this once for each target.
#if defined(REPRISE_KERNELS_VECTOR_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef REPRISE_KERNELS_VECTOR_INL_H
#undef REPRISE_KERNELS_VECTOR_INL_H
#else
#define REPRISE_KERNELS_VECTOR_INL_H
#endif

#include <hwy/cache_control.h>
#include <hwy/highway.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <numbers>

#include "kernels/streams.h"

// Arrays of vectors stay in registers only if every loop over them is unrolled. With a sanitizer's checks
// in each copy, that would take many minutes to compile.
#if HWY_IS_ASAN || HWY_IS_TSAN
#define REPRISE_UNROLLED
#else
#define REPRISE_UNROLLED _Pragma("GCC unroll 16")
#endif

HWY_BEFORE_NAMESPACE();
namespace reprise::kernels::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using FloatTag = hn::CappedTag<float, 16>;
inline constexpr FloatTag kF32;
inline constexpr hn::Rebind<int32_t, FloatTag> kI32;
inline constexpr hn::Rebind<uint32_t, FloatTag> kU32;
inline constexpr hn::Rebind<hwy::float16_t, FloatTag> kF16;
inline constexpr size_t kLanes = hn::MaxLanes(kF32);
inline constexpr size_t kCacheLine = 64;

using Floats = hn::Vec<FloatTag>;
using Ints = hn::Vec<hn::Rebind<int32_t, FloatTag>>;
using Words = hn::Vec<hn::Rebind<uint32_t, FloatTag>>;

HWY_INLINE Floats splat(float value) {
    return hn::Set(kF32, value);
}

HWY_INLINE Floats load(const float* from) {
    return hn::LoadU(kF32, from);
}

HWY_INLINE Floats load(const hwy::float16_t* from) {
    return hn::PromoteTo(kF32, hn::LoadU(kF16, from));
}

HWY_INLINE Floats load(const hwy::bfloat16_t* from) {
    return hn::PromoteTo(kF32, hn::LoadU(hn::Rebind<hwy::bfloat16_t, FloatTag>(), from));
}

/// Loads at most `count` lanes; the others are zero.
HWY_INLINE Floats load(const float* from, size_t count) {
    return count >= kLanes ? load(from) : hn::LoadN(kF32, from, count);
}

HWY_INLINE void store(Floats values, float* to) {
    hn::StoreU(values, kF32, to);
}

/// Stores at most `count` lanes.
HWY_INLINE void store(Floats values, float* to, size_t count) {
    count >= kLanes ? store(values, to) : hn::StoreN(values, kF32, to, count);
}

/// Makes the compiler have `values` in a register here. Left alone, it regroups an unrolled sum of whole
/// numbers so that all the terms are computed first, and spills them.
template <class Vector>
HWY_INLINE void pin(Vector& values) {
#if HWY_ARCH_X86
    asm volatile("" : "+v"(values.raw));
#elif HWY_ARCH_ARM_A64
    asm volatile("" : "+w"(values.raw));
#endif
}

/// Where a prefetch leaves its bytes: in the first-level cache, or no nearer than the second.
enum class Need : uint8_t { later = 2, soon = 3 };

/// Asks for `bytes` from `address` on, which need not be mapped.
template <Need kNeed>
HWY_INLINE void prefetch(const std::byte* address, size_t bytes) {
    REPRISE_UNROLLED
    for (size_t at = 0; at < bytes; at += kCacheLine)
        __builtin_prefetch(address + at, 0, static_cast<int>(kNeed));
}

/// Fetches memory that is needed next a little at a time, so that it overlaps with computing.
class Prefetcher {
public:
    using Starts = std::array<const std::byte*, kStreams>;

    Prefetcher() = default;

    /// Spreads `bytes` from each of `starts` over `steps` calls of step().
    Prefetcher(const Starts& starts, size_t bytes, size_t steps)
        : starts_(starts), end_(bytes), step_bytes_(hwy::DivCeil(bytes, steps * kCacheLine) * kCacheLine) {}

    /// The same for `bytes` in a row.
    Prefetcher(const void* address, size_t bytes, size_t steps)
        : Prefetcher(Starts{}, bytes / kStreams, steps) {
        for (size_t i = 0; i < kStreams; ++i) starts_[i] = static_cast<const std::byte*>(address) + i * end_;
    }

    HWY_INLINE void step() {
        for (const size_t end = std::min(end_, done_ + step_bytes_); done_ < end; done_ += kCacheLine) {
            REPRISE_UNROLLED
            for (const std::byte* start : starts_) prefetch<Need::later>(start + done_, kCacheLine);
        }
    }

private:
    Starts starts_{};
    size_t done_ = 0;
    size_t end_ = 0;
    size_t step_bytes_ = 0;
};

/// Adds element i to partial sum i % 16, and those in a fixed tree.
class FixedSum {
public:
    static constexpr size_t kWidth = 16;
    static constexpr size_t kParts = kWidth / kLanes;

    HWY_INLINE FixedSum() {
        REPRISE_UNROLLED
        for (Floats& part : parts_) part = hn::Zero(kF32);
    }

    /// `part` counts vectors within a group of 16 elements.
    HWY_INLINE void add(size_t part, Floats values) { parts_[part] = hn::Add(parts_[part], values); }
    HWY_INLINE void add_product(size_t part, Floats a, Floats b) {
        parts_[part] = hn::MulAdd(a, b, parts_[part]);
    }

    [[nodiscard]] HWY_INLINE float total() {
        REPRISE_UNROLLED
        for (size_t half = kParts / 2; half > 0; half /= 2) {
            REPRISE_UNROLLED
            for (size_t i = 0; i < half; ++i) add(i, parts_[i + half]);
        }
        return fold(kF32, parts_[0]);
    }

private:
    template <class Tag>
    static HWY_INLINE float fold(Tag tag, hn::Vec<Tag> values) {
        if constexpr (hn::MaxLanes(tag) == 1) {
            return hn::GetLane(values);
        } else {
            const hn::Half<Tag> half;
            return fold(half, hn::Add(hn::LowerHalf(half, values), hn::UpperHalf(half, values)));
        }
    }

    Floats parts_[kParts];
};

/// Calls `body(part, at, count)` for each vector of `size` elements, with its part of a FixedSum. The last
/// group of 16 is completed with vectors that have a `count` of zero, as a wider target would see it.
template <class Body>
HWY_INLINE void for_each_part(size_t size, const Body& body) {
    size_t group = 0;
    for (; group + FixedSum::kWidth <= size; group += FixedSum::kWidth) {
        REPRISE_UNROLLED
        for (size_t part = 0; part < FixedSum::kParts; ++part) body(part, group + part * kLanes, kLanes);
    }
    if (group == size) return;
    REPRISE_UNROLLED
    for (size_t part = 0; part < FixedSum::kParts; ++part) {
        const size_t at = std::min(group + part * kLanes, size);
        body(part, at, std::min(kLanes, size - at));
    }
}

/// 2^x for x in [-126, 126], within 3e-7 of its size, and exactly 1 at 0. NaN stays NaN.
HWY_INLINE Floats exp2_in_range(Floats x) {
    // Adding 1.5 * 2^23 rounds to a whole number, which lands in the low bits with the exponent's bias.
    const Floats shift = splat(12582912.0F + 127.0F);
    const Floats shifted = hn::Add(x, shift);
    const Floats fraction = hn::Sub(x, hn::Sub(shifted, shift));
    Floats power = hn::MulAdd(splat(0.0013264727F), fraction, splat(0.009671513F));
    power = hn::MulAdd(power, fraction, splat(0.055507336F));
    power = hn::MulAdd(power, fraction, splat(0.24022242F));
    power = hn::MulAdd(power, fraction, splat(0.693147F));  // NOLINT(modernize-use-std-numbers): fitted.
    power = hn::MulAdd(power, fraction, splat(1.0F));
    return hn::Mul(power, hn::BitCast(kF32, hn::ShiftLeft<23>(hn::BitCast(kI32, shifted))));
}

/// Results go no lower than 2 to this power: harmless in any sum, and clear of slow denormals.
inline constexpr float kLeastPower = -80;

/// 2^x for x <= 0.
HWY_INLINE Floats exp2_negative(Floats x) {
    return exp2_in_range(hn::Max(splat(kLeastPower), x));  // In this order, Max passes a NaN on.
}

HWY_INLINE Floats exp(Floats x) {
    const Floats power = hn::Mul(x, splat(std::numbers::log2e_v<float>));
    return exp2_in_range(hn::Min(splat(126), hn::Max(splat(kLeastPower), power)));
}

HWY_INLINE Floats sigmoid(Floats x) {
    return hn::Div(splat(1), hn::Add(splat(1), exp(hn::Neg(x))));
}

HWY_INLINE Floats tanh(Floats x) {
    const Floats e = exp(hn::Add(x, x));
    return hn::Div(hn::Sub(e, splat(1)), hn::Add(e, splat(1)));
}

/// Calls `body.operator()<count>()`, for a `count` from 1 to `kMost`.
template <size_t kMost, class Body>
HWY_INLINE void with_constant(size_t count, const Body& body) {
    if constexpr (kMost > 1) {
        if (count < kMost) return with_constant<kMost - 1>(count, body);
    }
    body.template operator()<kMost>();
}

}  // namespace reprise::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
