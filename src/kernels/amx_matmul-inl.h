// Products of quantised panels and many tokens, on Intel's matrix unit (AMX). Highway includes this once for
// each target, and only the AVX-512 target with VNNI gets code.
//
// The unit does the integer sums of quantized_matmul-inl.h, and vectors scale them in the same order, so the
// bits are the same.
#if defined(REPRISE_KERNELS_AMX_MATMUL_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef REPRISE_KERNELS_AMX_MATMUL_INL_H
#undef REPRISE_KERNELS_AMX_MATMUL_INL_H
#else
#define REPRISE_KERNELS_AMX_MATMUL_INL_H
#endif

#include <algorithm>
#include <array>

#include "kernels/quantized_matmul-inl.h"

#if HWY_TARGET == HWY_AVX3_DL
HWY_BEFORE_NAMESPACE();
namespace reprise::kernels::HWY_NAMESPACE {

inline constexpr size_t kAmxTokens = 16;

/// The unit is slow to start, so with fewer tokens vectors are as fast.
inline constexpr size_t kAmxLeastTokens = 48;

/// The calling thread's tile registers, as two sets that take turns: one multiplies while the other is
/// stored. This is assembly, as GCC's intrinsics take no constant expression for a register.
class Amx {
public:
    using Totals = int32_t[kAmxTokens][kLanes];

    Amx() = default;
    Amx(const Amx&) = delete;
    Amx& operator=(const Amx&) = delete;
    ~Amx() { asm volatile("tilerelease"); }  // Or the system would save 8 KiB at every switch.

    void configure(size_t tokens) {
        if (tokens == configuration_.rows[kTotals]) return;
        for (size_t set = 0; set < 2; ++set) {
            configuration_.shape(kTotals + set, tokens, kLanes * sizeof(int32_t));
            configuration_.shape(kActivations + set, tokens, kBlockColumns);
            configuration_.shape(kWeights + set, kSteps, kLanes * sizeof(uint32_t));
        }
        asm volatile("ldtilecfg %0" : : "m"(configuration_));
    }

    /// One block of each token, `stride` blocks apart, times the signed bytes of kLanes rows of a panel.
    template <size_t kSet>
    static HWY_INLINE void multiply(const ActivationBlock* activations, size_t stride,
                                    const uint32_t* weights) {
        load<kActivations + kSet>(activations->quants.data(), stride * sizeof(ActivationBlock));
        asm volatile("tilezero %%tmm%c0" : : "i"(kTotals + kSet));
        load<kWeights + kSet>(weights, kPanelRows * sizeof(uint32_t));
        asm volatile("tdpbssd %%tmm%c0, %%tmm%c1, %%tmm%c2"
                     :
                     : "i"(kWeights + kSet), "i"(kActivations + kSet), "i"(kTotals + kSet));
    }

    template <size_t kSet>
    static HWY_INLINE void store(Totals& totals) {
        asm volatile("tilestored %%tmm%c2, (%0,%1)"
                     :
                     : "r"(&totals), "r"(sizeof(totals[0])), "i"(kTotals + kSet)
                     : "memory");
    }

private:
    // The first set's registers.
    static constexpr size_t kTotals = 0;
    static constexpr size_t kActivations = 2;
    static constexpr size_t kWeights = 4;

    struct alignas(kCacheLine) Configuration {
        std::array<uint8_t, 16> head{1};  ///< The only palette.
        std::array<uint16_t, 16> row_bytes{};
        std::array<uint8_t, 16> rows{};

        void shape(size_t tile, size_t row_count, size_t bytes) {
            rows[tile] = static_cast<uint8_t>(row_count);
            row_bytes[tile] = static_cast<uint16_t>(bytes);
        }
    };

    template <size_t kTile>
    static HWY_INLINE void load(const void* first, size_t stride) {
        asm volatile("tileloadd (%0,%1), %%tmm%c2" : : "r"(first), "r"(stride), "i"(kTile) : "memory");
    }

    Configuration configuration_;
};

/// Adds `blocks` blocks to the sums of `kTokens` tokens, for the kLanes rows from `row` on.
template <bool kHasMinimum, size_t kTokens>
HWY_NOINLINE void multiply_amx_tile(const UnpackedBlock<1, kHasMinimum>* unpacked, size_t row,
                                    const ActivationBlock* activations, size_t blocks, float* out,
                                    Prefetcher& next) {
    Floats sums[kTokens];
    REPRISE_UNROLLED
    for (size_t t = 0; t < kTokens; ++t) sums[t] = load(out + t * kPanelRows + row);
    alignas(kCacheLine) Amx::Totals totals[2];

    // A block is multiplied in one step, stored in the next, and scaled in the third.
    const auto step = [&]<size_t kSet>(size_t at) HWY_ATTR __attribute__((always_inline)) {
        if (at < blocks) {
            next.step();
            Amx::multiply<kSet>(activations + at, blocks, &unpacked[at].quants[0][row]);
        }
        if (at >= 1 && at <= blocks) Amx::store<1 - kSet>(totals[1 - kSet]);
        if (at < 2 || at > blocks + 1) return;
        const Unpacked<UnpackedBlock<1, kHasMinimum>> weights{unpacked + at - 2, row};
        const ActivationBlock* token = activations + at - 2;
        REPRISE_UNROLLED
        for (size_t t = 0; t < kTokens; ++t, token += blocks) {
            asm("" : "+r"(token));  // Or each token would get a pointer of its own, and some would spill.
            const Floats total = hn::ConvertTo(kF32, hn::Load(kI32, totals[kSet][t]));
            sums[t] = add_scaled<kHasMinimum>(total, weights, 0, 0, *token, sums[t]);
        }
    };
    for (size_t at = 0; at < blocks + 2; at += 2) {
        step.template operator()<0>(at);
        step.template operator()<1>(at + 1);
    }
    REPRISE_UNROLLED
    for (size_t t = 0; t < kTokens; ++t) store(sums[t], out + t * kPanelRows + row);
}

/// As multiply_slice, for a type with one scale in a block. A second would double the products and stores.
template <class Source>
void multiply_slice_on_amx(const std::byte* stored, const ActivationBlock* activations, size_t blocks,
                           size_t tokens, float* out) {
    UnpackedFrom<Source> unpacked[kLargestSlice / kBlockColumns];
    unpack<Source, Source::kOffset>(stored, blocks, unpacked);
    const size_t bytes = blocks / Source::kBlocks * Source::kBytes;
    const size_t tiles = hwy::DivCeil(tokens, kAmxTokens);
    Prefetcher next(stored + bytes, bytes, tiles * blocks * kPanelRows / kLanes);
    Amx amx;
    for (size_t token = 0, most = hwy::DivCeil(tokens, tiles); token < tokens; token += most) {
        with_constant<kAmxTokens>(std::min(most, tokens - token), [&]<size_t kTokens>() {
            amx.configure(kTokens);
            for (size_t row = 0; row < kPanelRows; row += kLanes) {
                multiply_amx_tile<Source::kHasMinimum, kTokens>(unpacked, row, activations + token * blocks,
                                                                blocks, out + token * kPanelRows, next);
            }
        });
    }
}

}  // namespace reprise::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif

#endif
