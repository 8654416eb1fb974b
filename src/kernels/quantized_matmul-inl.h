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
#include <bit>
#include <limits>

#include "kernels/codebook_formats-inl.h"
#include "kernels/formats-inl.h"
#include "kernels/operand_layout.h"

HWY_BEFORE_NAMESPACE();
namespace reprise::kernels::HWY_NAMESPACE {

/// A block's scale makes neither an activation nor the sum of a pair larger than this, and rounding adds at
/// most 1 to a sum. So a pair's products with any two unsigned bytes fit 16 bits, where AVX2 must add them.
/// Bounding the sums costs a third of a bit of precision, and saves a quarter of the instructions.
inline constexpr int kLargestActivation = 127;

HWY_INLINE void interleave(std::array<int32_t, kSteps>& quants) {
    const auto in_order = std::bit_cast<std::array<uint16_t, kBlockColumns / 2>>(quants);
    std::array<uint16_t, kBlockColumns / 2> pairs;
    REPRISE_UNROLLED
    for (size_t pair = 0; pair < pairs.size(); ++pair)
        pairs[interleaved_position(2 * pair) / 2] = in_order[pair];
    quants = std::bit_cast<std::array<int32_t, kSteps>>(pairs);
}

template <class Source>
HWY_INLINE void quantize_block(const float* values, ActivationBlock& block) {
    constexpr size_t kVectors = kBlockColumns / kLanes;
    Floats largest = hn::Zero(kF32);
    Floats poison = hn::Zero(kF32);  // NaN if any value is not finite, which bytes could not show.
    REPRISE_UNROLLED
    for (size_t v = 0; v < kVectors; ++v) {
        const Floats own = load(values + v * kLanes);
        const Floats pairs = hn::Add(own, hn::Reverse2(kF32, own));
        largest = hn::Max(largest, hn::Max(hn::Abs(own), hn::Abs(pairs)));
        poison = hn::MulAdd(pairs, hn::Zero(kF32), poison);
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
    if constexpr (Source::kIsInterleaved) interleave(block.quants);
    block.scale = hn::AllFalse(kF32, hn::IsNaN(poison)) ? top / kLargestActivation
                                                        : std::numeric_limits<float>::quiet_NaN();
    for (size_t part = 0; part < Source::kScales; ++part) {
        const int32_t sum = hn::ReduceSum(kI32, sums[part]);
        block.bias[part] = static_cast<int32_t>(int64_t{-Source::kOffset} * sum);
        if constexpr (Source::kHasMinimum) block.sums[part] = block.scale * static_cast<float>(sum);
    }
}

/// All that the sums need to know of a Format. Types that agree in it share their tiles' code.
template <size_t kScaleCount, bool kMinimum, bool kOffset, size_t kNarrow>
struct Arithmetic {
    static constexpr size_t kScales = kScaleCount;
    static constexpr bool kHasMinimum = kMinimum;
    static constexpr bool kHasOffset = kOffset;
    static constexpr size_t kNarrowSteps = kNarrow;  ///< Those whose sum cannot overflow 16 bits.
};

template <class Source>
constexpr size_t narrow_steps() {
    static_assert(Source::kLargest * (kLargestActivation + 1) <= INT16_MAX);
    if (kHasByteDot) return 0;
    return std::bit_floor(std::min<size_t>(kSteps / Source::kScales,
                                           INT16_MAX / (Source::kLargest * (kLargestActivation + 1))));
}

template <class Source>
using ArithmeticOf =
    Arithmetic<Source::kScales, Source::kHasMinimum, Source::kOffset != 0, narrow_steps<Source>()>;

/// Sums products of 4 weights and 4 activations in each lane. Without an instruction for it, sums stay
/// in 16 bits for as long as they can.
template <class Sums>
class ByteDot {
public:
    HWY_INLINE ByteDot() {}  // GCC would compile an implicit one for the baseline target, which fails on Arm.

    HWY_INLINE void start(int32_t bias) { total_ = Sums::kHasOffset ? hn::Set(kI32, bias) : hn::Zero(kI32); }

    /// `step` counts the calls since start().
    HWY_INLINE void add(size_t step, Words weights, Ints activations) {
        const auto left = hn::BitCast(kU8, weights);
        const auto right = hn::BitCast(kI8, activations);
        if constexpr (Sums::kNarrowSteps == 0) {
            total_ = hn::SumOfMulQuadAccumulate(kI32, left, right, total_);
        } else {
            const auto products = hn::SatWidenMulPairwiseAdd(kI16, left, right);
            pairs_ = step % Sums::kNarrowSteps == 0 ? products : hn::Add(pairs_, products);
            if ((step + 1) % Sums::kNarrowSteps == 0) {
                total_ = hn::Add(total_, hn::WidenMulPairwiseAdd(kI32, pairs_, hn::Set(kI16, 1)));
                pin(total_);
            } else {
                pin(pairs_);
            }
        }
    }

    [[nodiscard]] HWY_INLINE Floats total() const { return hn::ConvertTo(kF32, total_); }

private:
    Ints total_;
    hn::Vec<decltype(kI16)> pairs_;
};

struct NoFetches {
    void issue(size_t /*step*/) const {}
};

/// Prefetches for panels that are read in turns of `kTurnBytes`. Whichever panel's turn it is, they go round
/// all the panels a line at a time, spread over kSteps: in bursts, memory delivers a third less.
template <size_t kTurnBytes>
class PanelFetches {
public:
    static constexpr size_t kLines = hwy::DivCeil(kTurnBytes, kCacheLine);

    struct Turn {
        const std::byte* start;
        const size_t* offsets;

        HWY_INLINE void issue(size_t step) const {
            REPRISE_UNROLLED
            for (size_t line = step * kLines / kSteps; line < (step + 1) * kLines / kSteps; ++line)
                prefetch<Need::soon>(start + offsets[line], kCacheLine);
        }
    };

    /// `bytes_ahead` is for each of several panels. A single one must have as much in flight as they
    /// together.
    PanelFetches(const Panels& panels, size_t bytes_ahead) {
        if (panels.count == 1) bytes_ahead = 4096;
        for (size_t line = 0; line < kLines; ++line) {
            for (size_t panel = 0; panel < panels.count; ++panel)
                offsets_[line * panels.count + panel] =
                    panel * panels.stride + bytes_ahead + line * kCacheLine;
        }
    }

    /// `start` is where this round of turns begins in the first panel.
    [[nodiscard]] HWY_INLINE Turn turn(const std::byte* start, size_t panel) const {
        return {start, &offsets_[panel * kLines]};
    }

private:
    size_t offsets_[kStreams * kLines];
};

/// Adds to `sum` the integer `total` of one scale's columns. All the rounding of a product is here.
template <bool kHasMinimum, class Reader>
HWY_INLINE Floats add_scaled(Floats total, const Reader& weights, size_t block, size_t part,
                             const ActivationBlock& token, Floats sum) {
    sum = hn::MulAdd(total, hn::Mul(weights.scale(block, part), splat(token.scale)), sum);
    if constexpr (kHasMinimum)
        sum = hn::NegMulAdd(weights.minimum(block, part), splat(token.sums[part]), sum);
    return sum;
}

/// Adds one block to the sums of `kTokens` tokens and `kVectors` vectors of rows, with a fetch at each step.
template <class Sums, size_t kTokens, size_t kVectors, class Reader, class Fetches = NoFetches>
HWY_INLINE void add_block(const Reader (&weights)[kVectors], size_t block, const ActivationBlock* activations,
                          size_t token_stride, Floats (&sums)[kTokens][kVectors],
                          const Fetches& fetches = {}) {
    constexpr size_t kPartSteps = kSteps / Sums::kScales;
    REPRISE_UNROLLED
    for (size_t part = 0; part < Sums::kScales; ++part) {
        ByteDot<Sums> dots[kTokens][kVectors];
        REPRISE_UNROLLED
        for (size_t t = 0; t < kTokens; ++t) {
            REPRISE_UNROLLED
            for (auto& dot : dots[t]) dot.start(activations[t * token_stride].bias[part]);
        }
        REPRISE_UNROLLED
        for (size_t i = 0; i < kPartSteps; ++i) {
            const size_t step = part * kPartSteps + i;
            fetches.issue(step);
            Words quants[kVectors];
            REPRISE_UNROLLED
            for (size_t v = 0; v < kVectors; ++v) quants[v] = weights[v].quants(block, step);
            REPRISE_UNROLLED
            for (size_t t = 0; t < kTokens; ++t) {
                const Ints four = hn::Set(kI32, activations[t * token_stride].quants[step]);
                REPRISE_UNROLLED
                for (size_t v = 0; v < kVectors; ++v) {
                    dots[t][v].add(i, quants[v], four);
                }
            }
        }
        REPRISE_UNROLLED
        for (size_t t = 0; t < kTokens; ++t) {
            REPRISE_UNROLLED
            for (size_t v = 0; v < kVectors; ++v) {
                sums[t][v] = add_scaled<Sums::kHasMinimum>(dots[t][v].total(), weights[v], block, part,
                                                           activations[t * token_stride], sums[t][v]);
            }
        }
    }
}

/// One token is bound by memory, so it reads the weights as they are stored, a block of each panel in turn.
template <class Source>
HWY_NOINLINE void multiply_one(Panels panels, const ActivationBlock* activations, size_t blocks, float* out) {
    constexpr size_t kVectors = kPanelRows / kLanes;
    constexpr size_t kBlockBytes = Source::kBytes / Source::kBlocks;
    // The first of several blocks also reads the bits that they share.
    const PanelFetches<kBlockBytes> fetches(panels, Source::kBlocks > 1 ? 2048 : 1024);
    for (size_t done = 0; done < blocks; done += Source::kBlocks, panels.first += Source::kBytes) {
        for_each_block<Source>([&](size_t block) HWY_ATTR __attribute__((always_inline)) {
            for (size_t panel = 0; panel < panels.count; ++panel) {
                Floats sums[1][kVectors];
                Source weights[kVectors];
                REPRISE_UNROLLED
                for (size_t v = 0; v < kVectors; ++v) {
                    sums[0][v] = load(out + panel * kPanelRows + v * kLanes);
                    weights[v].data = panels[panel];
                    weights[v].row = v * kLanes;
                    weights[v].prepare(block);
                }
                add_block<ArithmeticOf<Source>>(weights, block, activations + done + block, 0, sums,
                                                fetches.turn(panels.first + block * kBlockBytes, panel));
                REPRISE_UNROLLED
                for (size_t v = 0; v < kVectors; ++v)
                    store(sums[0][v], out + panel * kPanelRows + v * kLanes);
            }
        });
    }
}

inline constexpr size_t kTileTokens = kLanes == 16 ? 6 : 4;
inline constexpr size_t kTileVectors = 2;

template <class Sums, size_t kTokens>
HWY_NOINLINE void multiply_tile(const UnpackedFrom<Sums>* unpacked, const ActivationBlock* activations,
                                size_t blocks, float* out, Prefetcher& next) {
    constexpr size_t kVectors = kTileVectors;
    for (size_t row = 0; row < kPanelRows; row += kVectors * kLanes) {
        Floats sums[kTokens][kVectors];
        REPRISE_UNROLLED
        for (size_t i = 0; i < kTokens * kVectors; ++i) {
            sums[i / kVectors][i % kVectors] =
                load(out + i / kVectors * kPanelRows + row + i % kVectors * kLanes);
        }
        for (size_t block = 0; block < blocks; ++block) {
            next.step();
            const Unpacked<UnpackedFrom<Sums>> weights[kVectors] = {{unpacked + block, row},
                                                                    {unpacked + block, row + kLanes}};
            add_block<Sums>(weights, 0, activations + block, blocks, sums);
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
    UnpackedFrom<Source> unpacked[kLargestSlice / kBlockColumns];
    unpack<Source>(stored, blocks, unpacked);
    const size_t bytes = blocks / Source::kBlocks * Source::kBytes;
    Prefetcher next(stored + bytes, bytes,
                    hwy::DivCeil(tokens, kTileTokens) * blocks * kPanelRows / (kTileVectors * kLanes));
    for (size_t token = 0; token < tokens; token += kTileTokens) {
        with_constant<kTileTokens>(tokens - token, [&]<size_t kTokens>() {
            multiply_tile<ArithmeticOf<Source>, kTokens>(unpacked, activations + token * blocks, blocks,
                                                         out + token * kPanelRows, next);
        });
    }
}

template <class Source>
void dequantize_row(const std::byte* stored, size_t row, std::span<float> out) {
    UnpackedFrom<Source> unpacked[Source::kBlocks];
    for (size_t column = 0; column < out.size(); stored += Source::kBytes) {
        unpack<Source>(stored, Source::kBlocks, unpacked);
        for (const UnpackedFrom<Source>& block : unpacked) {
            for (size_t i = 0; i < kBlockColumns; ++i) {
                const size_t at = Source::kIsInterleaved ? interleaved_position(i) : i;
                const auto byte = static_cast<uint8_t>(block.quants[at / 4][row] >> (at % 4 * 8));
                const int quant = byte - Source::kOffset;
                const size_t part = i * Source::kScales / kBlockColumns;
                const float weight = block.scales[part][row] * static_cast<float>(quant);
                out[column++] = Source::kHasMinimum ? weight - block.minimums[part][row] : weight;
            }
        }
    }
}

}  // namespace reprise::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
