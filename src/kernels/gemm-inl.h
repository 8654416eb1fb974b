// The float matrix product under both attention and unquantised weights.
// Highway includes this once for each target.
#if defined(REPRISE_KERNELS_GEMM_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef REPRISE_KERNELS_GEMM_INL_H
#undef REPRISE_KERNELS_GEMM_INL_H
#else
#define REPRISE_KERNELS_GEMM_INL_H
#endif

#include <algorithm>
#include <type_traits>

#include "kernels/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace reprise::kernels::HWY_NAMESPACE {

/// c[r][j] (+)= a[r][k] * b[k][j], one fused step for each k in rising order. Strides count elements.
template <class T>
struct Gemm {
    const float* a;
    size_t a_stride;
    const T* b;
    size_t b_stride;
    float* c;
    size_t c_stride;
    size_t rows;
    size_t depth;
    size_t columns;  ///< A multiple of 16.
    bool accumulate;
};

inline constexpr size_t kGemmRows = 6;
inline constexpr size_t kGemmRegisters = kLanes == 16 ? 24 : 12;
inline constexpr size_t kPrefetchDepth = 8;  ///< A tile steps its Prefetcher once for this much depth.

/// The vectors of columns in a tile of `rows`.
constexpr size_t gemm_vectors(size_t rows) {
    return rows * 4 <= kGemmRegisters ? 4 : 2;
}

/// About how often a product steps its Prefetcher.
constexpr size_t gemm_steps(size_t rows, size_t depth, size_t columns) {
    return hwy::DivCeil(rows, kGemmRows) * hwy::DivCeil(depth, kPrefetchDepth) *
           hwy::DivCeil(columns, gemm_vectors(std::min(rows, kGemmRows)) * kLanes);
}

/// Adds the products of one column of a and one row of b. The shorter of them stays in registers.
template <size_t kRows, size_t kVectors, class T>
HWY_INLINE void gemm_step(const float* a, size_t a_stride, const T* b, Floats (&sums)[kRows][kVectors]) {
    Floats left[kRows];
    Floats right[kVectors];
    REPRISE_UNROLLED
    for (size_t outer = 0; outer < std::max(kRows, kVectors); ++outer) {
        REPRISE_UNROLLED
        for (size_t inner = 0; inner < std::min(kRows, kVectors); ++inner) {
            const size_t r = kRows < kVectors ? inner : outer;
            const size_t v = kRows < kVectors ? outer : inner;
            if (v == 0) left[r] = splat(a[r * a_stride]);
            if (r == 0) right[v] = load(b + v * kLanes);
            sums[r][v] = hn::MulAdd(left[r], right[v], sums[r][v]);
        }
    }
}

template <size_t kRows, size_t kVectors, class T>
HWY_NOINLINE void gemm_tile(const Gemm<T>& job, size_t row, size_t column, Prefetcher& next) {
    const float* a = job.a + row * job.a_stride;
    const T* b = job.b + column;
    float* c = job.c + row * job.c_stride + column;
    Floats sums[kRows][kVectors];
    REPRISE_UNROLLED
    for (size_t r = 0; r < kRows; ++r) {
        REPRISE_UNROLLED
        for (size_t v = 0; v < kVectors; ++v) {
            sums[r][v] = job.accumulate ? load(c + r * job.c_stride + v * kLanes) : hn::Zero(kF32);
        }
    }
    size_t k = 0;
    // The full tile does nearly all the work, so it alone is worth unrolling.
    if constexpr (kRows == kGemmRows && std::is_same_v<T, float>) {
        for (; k + kPrefetchDepth <= job.depth; k += kPrefetchDepth) {
            next.step();
            REPRISE_UNROLLED
            for (size_t i = 0; i < kPrefetchDepth; ++i, b += job.b_stride)
                gemm_step(a + k + i, job.a_stride, b, sums);
        }
    }
    while (k < job.depth) {
        next.step();
        for (const size_t end = std::min(job.depth, k + kPrefetchDepth); k < end; ++k, b += job.b_stride)
            gemm_step(a + k, job.a_stride, b, sums);
    }
    const size_t c_stride = job.c_stride;
    REPRISE_UNROLLED
    for (size_t r = 0; r < kRows; ++r) {
        REPRISE_UNROLLED
        for (size_t v = 0; v < kVectors; ++v) store(sums[r][v], c + r * c_stride + v * kLanes);
    }
}

template <size_t kRows, class T>
HWY_INLINE void gemm_rows(const Gemm<T>& job, size_t row, Prefetcher& next) {
    size_t column = 0;
    if constexpr (gemm_vectors(kRows) == 4) {
        for (; column + 4 * kLanes <= job.columns; column += 4 * kLanes)
            gemm_tile<kRows, 4>(job, row, column, next);
    }
    for (; column + 2 * kLanes <= job.columns; column += 2 * kLanes)
        gemm_tile<kRows, 2>(job, row, column, next);
    if (column < job.columns) gemm_tile<kRows, 1>(job, row, column, next);
}

/// Runs `job`, fetching what is `next` on the way.
template <class T>
void gemm(const Gemm<T>& job, Prefetcher& next) {
    for (size_t row = 0; row < job.rows; row += kGemmRows)
        with_constant<kGemmRows>(job.rows - row, [&]<size_t kRows>() { gemm_rows<kRows>(job, row, next); });
}

template <class T>
void gemm(const Gemm<T>& job) {
    Prefetcher nothing;
    gemm(job, nothing);
}

/// Widens `count` numbers, a multiple of 16.
template <class T>
HWY_INLINE void widen(const T* from, size_t count, float* to) {
    for (size_t i = 0; i < count; i += kLanes) store(load(from + i), to + i);
}

}  // namespace reprise::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
