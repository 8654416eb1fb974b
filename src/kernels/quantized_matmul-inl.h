// Products of quantised panels and quantised activations. Highway includes this once for each target.
//
// For each output, each scale's columns are summed as integers, which is exact, and then added to a float
// in column order. Every path below does just that, so they all give the same bits.
#if defined(REPRISE_KERNELS_QUANTIZED_MATMUL_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef REPRISE_KERNELS_QUANTIZED_MATMUL_INL_H
#undef REPRISE_KERNELS_QUANTIZED_MATMUL_INL_H
#else
#define REPRISE_KERNELS_QUANTIZED_MATMUL_INL_H
#endif

#include <algorithm>
#include <limits>

#include "kernels/formats-inl.h"
#include "kernels/operand_layout.h"

HWY_BEFORE_NAMESPACE();
namespace reprise::kernels::HWY_NAMESPACE {

inline constexpr hn::Repartition<uint8_t, FloatTag> kU8;
inline constexpr hn::Repartition<int8_t, FloatTag> kI8;
inline constexpr hn::Repartition<int16_t, FloatTag> kI16;
inline constexpr int kLargestActivation = 127;

template <class Source>
HWY_INLINE void quantize_block(const float* values, ActivationBlock& block) {
    constexpr size_t kVectors = kBlockColumns / kLanes;
    Floats largest = hn::Zero(kF32);
    Floats poison = hn::Zero(kF32);  // NaN if any value is not finite, which bytes could not show.
    REPRISE_UNROLLED
    for (size_t v = 0; v < kVectors; ++v) {
        largest = hn::Max(largest, hn::Abs(load(values + v * kLanes)));
        poison = hn::MulAdd(load(values + v * kLanes), hn::Zero(kF32), poison);
    }
    const float top = hn::ReduceMax(kF32, largest);
    const Floats inverse = splat(top > 1e-30F ? kLargestActivation / top : 0.0F);
    Ints sums[2] = {hn::Zero(kI32), hn::Zero(kI32)};
    REPRISE_UNROLLED
    for (size_t v = 0; v < kVectors; ++v) {
        const Ints quants = hn::NearestInt(hn::Mul(load(values + v * kLanes), inverse));
        const hn::Rebind<int8_t, FloatTag> bytes;
        hn::StoreU(hn::DemoteTo(bytes, quants), bytes,
                   reinterpret_cast<int8_t*>(block.quants.data()) + v * kLanes);
        Ints& sum = sums[v * Source::kScales / kVectors];
        sum = hn::Add(sum, quants);
    }
    block.scale = hn::AllFalse(kF32, hn::IsNaN(poison)) ? top / kLargestActivation
                                                        : std::numeric_limits<float>::quiet_NaN();
    for (size_t part = 0; part < Source::kScales; ++part) {
        const int32_t sum = hn::ReduceSum(kI32, sums[part]);
        block.bias[part] = static_cast<int32_t>(int64_t{-Source::kOffset} * sum);
        if constexpr (Source::kHasMinimum) block.sum = block.scale * static_cast<float>(sum);
    }
}

/// Sums products of 4 weights and 4 activations in each lane. Without an instruction for it, sums stay
/// in 16 bits for as many steps as cannot overflow.
template <class Source>
class ByteDot {
public:
    HWY_INLINE void start(int32_t bias) {
        total_ = Source::kOffset == 0 ? hn::Zero(kI32) : hn::Set(kI32, bias);
    }

    /// `step` counts the calls since start(), which are `kCount` in all.
    template <size_t kCount>
    HWY_INLINE void add(size_t step, Words weights, Ints activations) {
        auto left = hn::BitCast(kU8, weights);
        auto right = hn::BitCast(kI8, activations);
        if constexpr (kHasByteDot) {
            total_ = hn::SumOfMulQuadAccumulate(kI32, left, right, total_);
        } else {
            if constexpr (Source::kSigned) {
                right = hn::IfNegativeThenNegOrUndefIfZero(hn::BitCast(kI8, weights), right);
                left = hn::BitCast(kU8, hn::Abs(hn::BitCast(kI8, weights)));
            }
            constexpr size_t kSafe =
                std::min<size_t>(kCount, INT16_MAX / (2 * Source::kLargest * kLargestActivation));
            const auto products = hn::SatWidenMulPairwiseAdd(kI16, left, right);
            pairs_ = step % kSafe == 0 ? products : hn::Add(pairs_, products);
            if ((step + 1) % kSafe == 0) {
                total_ = hn::Add(total_, hn::WidenMulPairwiseAdd(kI32, pairs_, hn::Set(kI16, 1)));
            }
        }
    }

    [[nodiscard]] HWY_INLINE Floats total() const { return hn::ConvertTo(kF32, total_); }

private:
    Ints total_;
    hn::Vec<decltype(kI16)> pairs_;
};

/// Adds one block to the sums of `kTokens` tokens and `kVectors` vectors of rows.
template <class Source, size_t kTokens, size_t kVectors, class Reader>
HWY_INLINE void add_block(const Reader (&weights)[kVectors], size_t block, const ActivationBlock* activations,
                          size_t token_stride, Floats (&sums)[kTokens][kVectors]) {
    constexpr size_t kPartSteps = kSteps / Source::kScales;
    REPRISE_UNROLLED
    for (size_t part = 0; part < Source::kScales; ++part) {
        ByteDot<Source> dots[kTokens][kVectors];
        REPRISE_UNROLLED
        for (size_t t = 0; t < kTokens; ++t) {
            REPRISE_UNROLLED
            for (auto& dot : dots[t]) dot.start(activations[t * token_stride].bias[part]);
        }
        REPRISE_UNROLLED
        for (size_t i = 0; i < kPartSteps; ++i) {
            const size_t step = part * kPartSteps + i;
            Words quants[kVectors];
            REPRISE_UNROLLED
            for (size_t v = 0; v < kVectors; ++v) quants[v] = weights[v].quants(block, step);
            REPRISE_UNROLLED
            for (size_t t = 0; t < kTokens; ++t) {
                const Ints four = hn::Set(kI32, activations[t * token_stride].quants[step]);
                REPRISE_UNROLLED
                for (size_t v = 0; v < kVectors; ++v) {
                    dots[t][v].template add<kPartSteps>(i, quants[v], four);
                }
            }
        }
        REPRISE_UNROLLED
        for (size_t t = 0; t < kTokens; ++t) {
            const ActivationBlock& token = activations[t * token_stride];
            REPRISE_UNROLLED
            for (size_t v = 0; v < kVectors; ++v) {
                const Floats scale = hn::Mul(weights[v].scale(block, part), splat(token.scale));
                sums[t][v] = hn::MulAdd(dots[t][v].total(), scale, sums[t][v]);
                if constexpr (Source::kHasMinimum) {
                    sums[t][v] = hn::MulAdd(weights[v].minimum(block), splat(token.sum), sums[t][v]);
                }
            }
        }
    }
}

/// One token is bound by memory, so it reads the weights as they are stored, far behind a prefetch.
template <class Source>
HWY_NOINLINE void multiply_one(const std::byte* stored, const ActivationBlock* activations, size_t blocks,
                               float* out) {
    constexpr size_t kVectors = kPanelRows / kLanes;
    constexpr size_t kAhead = 4096 + Source::kBytes;
    constexpr size_t kBlockBytes = Source::kBytes / Source::kBlocks;
    Floats sums[1][kVectors];
    Source weights[kVectors];
    REPRISE_UNROLLED
    for (size_t v = 0; v < kVectors; ++v) sums[0][v] = load(out + v * kLanes);
    for (size_t done = 0; done < blocks; done += Source::kBlocks, stored += Source::kBytes) {
        REPRISE_UNROLLED
        for (size_t v = 0; v < kVectors; ++v) {
            weights[v].data = stored;
            weights[v].row = v * kLanes;
        }
        REPRISE_UNROLLED
        for (size_t block = 0; block < Source::kBlocks; ++block) {
            prefetch(stored + kAhead + block * kBlockBytes, kBlockBytes);
            add_block<Source>(weights, block, activations + done + block, 0, sums);
        }
    }
    REPRISE_UNROLLED
    for (size_t v = 0; v < kVectors; ++v) store(sums[0][v], out + v * kLanes);
}

inline constexpr size_t kTileTokens = kLanes == 16 ? 6 : 4;

template <class Source, size_t kTokens>
HWY_NOINLINE void multiply_tile(const UnpackedBlock* unpacked, const ActivationBlock* activations,
                                size_t blocks, float* out, Prefetcher& next) {
    constexpr size_t kVectors = 2;
    for (size_t row = 0; row < kPanelRows; row += kVectors * kLanes) {
        Floats sums[kTokens][kVectors];
        REPRISE_UNROLLED
        for (size_t i = 0; i < kTokens * kVectors; ++i) {
            sums[i / kVectors][i % kVectors] =
                load(out + i / kVectors * kPanelRows + row + i % kVectors * kLanes);
        }
        for (size_t block = 0; block < blocks; ++block) {
            next.step();
            const Unpacked<Source> weights[kVectors] = {{unpacked + block, row},
                                                        {unpacked + block, row + kLanes}};
            add_block<Source>(weights, 0, activations + block, blocks, sums);
        }
        REPRISE_UNROLLED
        for (size_t i = 0; i < kTokens * kVectors; ++i) {
            store(sums[i / kVectors][i % kVectors],
                  out + i / kVectors * kPanelRows + row + i % kVectors * kLanes);
        }
    }
}

/// Adds the products of `blocks` blocks, at most a slice, to `out`. Each token's blocks are consecutive.
template <class Source>
void multiply_slice(const std::byte* stored, const ActivationBlock* activations, size_t blocks, size_t tokens,
                    float* out) {
    if (tokens == 1) return multiply_one<Source>(stored, activations, blocks, out);
    UnpackedBlock unpacked[kLargestSlice / kBlockColumns];
    unpack<Source>(stored, blocks, unpacked);
    const size_t bytes = blocks / Source::kBlocks * Source::kBytes;
    Prefetcher next(stored + bytes, bytes, hwy::DivCeil(tokens, kTileTokens) * blocks);
    for (size_t token = 0; token < tokens; token += kTileTokens) {
        with_constant<kTileTokens>(tokens - token, [&]<size_t kTokens>() {
            multiply_tile<Source, kTokens>(unpacked, activations + token * blocks, blocks,
                                           out + token * kPanelRows, next);
        });
    }
}

template <class Source>
void dequantize_row(const std::byte* stored, size_t row, std::span<float> out) {
    UnpackedBlock unpacked[Source::kBlocks];
    for (size_t column = 0; column < out.size(); stored += Source::kBytes) {
        unpack<Source>(stored, Source::kBlocks, unpacked);
        for (const UnpackedBlock& block : unpacked) {
            for (size_t i = 0; i < kBlockColumns; ++i) {
                const auto byte = static_cast<uint8_t>(block.quants[i / 4][row] >> (i % 4 * 8));
                const int quant = Source::kSigned ? static_cast<int8_t>(byte) : byte - Source::kOffset;
                const float weight =
                    block.factors[i * Source::kScales / kBlockColumns][row] * static_cast<float>(quant);
                out[column++] = Source::kHasMinimum ? weight + block.factors[1][row] : weight;
            }
        }
    }
}

}  // namespace reprise::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
