// Highway includes this once for each target.
#if defined(REPRISE_KERNELS_TRANSPOSE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef REPRISE_KERNELS_TRANSPOSE_INL_H
#undef REPRISE_KERNELS_TRANSPOSE_INL_H
#else
#define REPRISE_KERNELS_TRANSPOSE_INL_H
#endif

#include <bit>

#include "kernels/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace reprise::kernels::HWY_NAMESPACE {

/// Transposes a square of kLanes rows, and widens it to floats. Strides count elements.
template <class T>
HWY_INLINE void transpose_square(const T* from, size_t from_stride, float* to, size_t to_stride) {
    Floats square[kLanes];
    REPRISE_UNROLLED
    for (size_t i = 0; i < kLanes; ++i) square[i] = load(from + i * from_stride);
    // Each round interleaves the halves, which moves one bit of the row's index into the lane's.
    REPRISE_UNROLLED
    for (int round = 0; round < std::countr_zero(kLanes); ++round) {
        Floats mixed[kLanes];
        REPRISE_UNROLLED
        for (size_t i = 0; i < kLanes / 2; ++i) {
            mixed[2 * i] = hn::InterleaveWholeLower(kF32, square[i], square[i + kLanes / 2]);
            mixed[2 * i + 1] = hn::InterleaveWholeUpper(kF32, square[i], square[i + kLanes / 2]);
        }
        REPRISE_UNROLLED
        for (size_t i = 0; i < kLanes; ++i) square[i] = mixed[i];
    }
    REPRISE_UNROLLED
    for (size_t i = 0; i < kLanes; ++i) store(square[i], to + i * to_stride);
}

}  // namespace reprise::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
