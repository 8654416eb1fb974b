// How to read each quantised type from a panel. Highway includes this once for each target.
//
// Every type is seen alike, as blocks of 32 columns in 8 steps of 4. A step gives each lane the 4 whole
// numbers q of its row, and a weight is scale * (q - kOffset) + minimum.
#if defined(REPRISE_KERNELS_FORMATS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef REPRISE_KERNELS_FORMATS_INL_H
#undef REPRISE_KERNELS_FORMATS_INL_H
#else
#define REPRISE_KERNELS_FORMATS_INL_H
#endif

#include "kernels/panel.h"
#include "kernels/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace reprise::kernels::HWY_NAMESPACE {

inline constexpr size_t kBlockColumns = 32;
inline constexpr size_t kSteps = 8;

/// Whether the machine sums four byte products in one instruction, and so cannot saturate.
inline constexpr bool kHasByteDot = !HWY_ARCH_X86 || HWY_TARGET <= HWY_AVX3_DL;

/// Reads one of the file's blocks, for the rows from `row` on.
template <WeightType kType>
struct Stored {
    static constexpr BlockLayout kLayout = block_layout(kType);
    static constexpr size_t kBytes = kLayout.bytes() * kPanelRows;
    static constexpr size_t kBlocks = kLayout.columns / kBlockColumns;
    static constexpr size_t kScales = 1;  ///< In a block, each for an equal share of the steps.
    static constexpr int kOffset = 0;
    static constexpr bool kHasMinimum = false;
    static constexpr bool kSigned = false;  ///< Whether q is a signed byte.

    const std::byte* data;
    size_t row;

    [[nodiscard]] HWY_INLINE Floats half(size_t index) const {
        return load(reinterpret_cast<const hwy::float16_t*>(data) + index * kPanelRows + row);
    }

    [[nodiscard]] HWY_INLINE Words word(size_t index) const {
        const auto* words = reinterpret_cast<const uint32_t*>(data + kLayout.halves * 2 * kPanelRows);
        return hn::LoadU(kU32, words + index * kPanelRows + row);
    }
};

/// Moves `width` bits from bit `from` to bit `to`, and clears the rest. `repeat` has a 1 for each field.
HWY_INLINE Words move_bits(Words words, size_t from, size_t width, size_t to, uint32_t repeat) {
    const int shift = static_cast<int>(from) - static_cast<int>(to);
    const Words moved = shift >= 0 ? hn::ShiftRightSame(words, shift) : hn::ShiftLeftSame(words, -shift);
    return hn::And(moved, hn::Set(kU32, (((1U << width) - 1) << to) * repeat));
}

HWY_INLINE Words byte_bits(Words words, size_t from, size_t width, size_t to = 0) {
    return move_bits(words, from, width, to, 0x01010101U);
}

HWY_INLINE Words word_bits(Words words, size_t from, size_t width, size_t to = 0) {
    return move_bits(words, from, width, to, 1);
}

HWY_INLINE Floats to_floats(Words words) {
    return hn::ConvertTo(kF32, hn::BitCast(kI32, words));
}

template <WeightType kType>
struct Format;

/// A type whose block has one 16-bit scale.
template <WeightType kType>
struct PlainScale : Stored<kType> {
    [[nodiscard]] HWY_INLINE Floats scale(size_t /*block*/, size_t /*part*/) const { return this->half(0); }
};

template <>
struct Format<WeightType::q8_0> : PlainScale<WeightType::q8_0> {
    static constexpr bool kSigned = !kHasByteDot;
    static constexpr int kOffset = kSigned ? 0 : 128;
    static constexpr int kLargest = kSigned ? 128 : 255;

    [[nodiscard]] HWY_INLINE Words quants(size_t /*block*/, size_t step) const {
        return kSigned ? word(step) : hn::Xor(word(step), hn::Set(kU32, 0x80808080U));
    }
};

template <>
struct Format<WeightType::q4_0> : PlainScale<WeightType::q4_0> {
    static constexpr int kOffset = 8;
    static constexpr int kLargest = 15;

    [[nodiscard]] HWY_INLINE Words quants(size_t /*block*/, size_t step) const {
        return byte_bits(word(step % 4), step / 4 * 4, 4);
    }
};

template <>
struct Format<WeightType::q5_0> : PlainScale<WeightType::q5_0> {
    static constexpr int kOffset = 16;
    static constexpr int kLargest = 31;

    [[nodiscard]] HWY_INLINE Words quants(size_t /*block*/, size_t step) const {
        return hn::Or(byte_bits(word(1 + step % 4), step / 4 * 4, 4), byte_bits(word(0), step, 1, 4));
    }
};

/// A type whose first three words hold a 6-bit scale and minimum for each of 8 blocks.
template <WeightType kType>
struct SixBitScales : Stored<kType> {
    static constexpr bool kHasMinimum = true;

    [[nodiscard]] HWY_INLINE Floats scale(size_t block, size_t /*part*/) const { return field(block, 0); }
    [[nodiscard]] HWY_INLINE Floats minimum(size_t block) const { return hn::Neg(field(block, 1)); }

    [[nodiscard]] HWY_INLINE Floats field(size_t block, size_t which) const {
        const size_t byte = block % 4 * 8;
        const Words bits = block < 4 ? word_bits(this->word(which), byte, 6)
                                     : hn::Or(word_bits(this->word(2), byte + which * 4, 4),
                                              word_bits(this->word(which), byte + 6, 2, 4));
        return hn::Mul(this->half(which), to_floats(bits));
    }
};

template <>
struct Format<WeightType::q4_k> : SixBitScales<WeightType::q4_k> {
    static constexpr int kLargest = 15;

    [[nodiscard]] HWY_INLINE Words quants(size_t block, size_t step) const {
        return byte_bits(word(3 + block / 2 * 8 + step), block % 2 * 4, 4);
    }
};

template <>
struct Format<WeightType::q5_k> : SixBitScales<WeightType::q5_k> {
    static constexpr int kLargest = 31;

    [[nodiscard]] HWY_INLINE Words quants(size_t block, size_t step) const {
        return hn::Or(byte_bits(word(11 + block / 2 * 8 + step), block % 2 * 4, 4),
                      byte_bits(word(3 + step), block, 1, 4));
    }
};

template <>
struct Format<WeightType::q6_k> : Stored<WeightType::q6_k> {
    static constexpr size_t kScales = 2;
    static constexpr int kOffset = 32;
    static constexpr int kLargest = 63;

    [[nodiscard]] HWY_INLINE Words quants(size_t block, size_t step) const {
        return hn::Or(byte_bits(word(block / 4 * 16 + block % 2 * 8 + step), block % 4 / 2 * 4, 4),
                      byte_bits(word(32 + block / 4 * 8 + step), block % 4 * 2, 2, 4));
    }

    [[nodiscard]] HWY_INLINE Floats scale(size_t block, size_t part) const {
        const size_t index = block * 2 + part;
        const Words at_top = hn::ShiftLeftSame(word(48 + index / 4), static_cast<int>(24 - index % 4 * 8));
        return hn::Mul(half(0), hn::ConvertTo(kF32, hn::ShiftRight<24>(hn::BitCast(kI32, at_top))));
    }
};

/// One block of a panel with its bit fields unpacked, for use on many tokens.
struct alignas(kCacheLine) UnpackedBlock {
    uint32_t quants[kSteps][kPanelRows];
    float factors[2][kPanelRows];  ///< The scale, then the minimum or the second scale.
};

/// Reads an UnpackedBlock as `Source` reads a stored one.
template <class Source>
struct Unpacked {
    const UnpackedBlock* data;
    size_t row;

    [[nodiscard]] HWY_INLINE Words quants(size_t /*block*/, size_t step) const {
        return hn::Load(kU32, &data->quants[step][row]);
    }
    [[nodiscard]] HWY_INLINE Floats scale(size_t /*block*/, size_t part) const {
        return load(&data->factors[part][row]);
    }
    [[nodiscard]] HWY_INLINE Floats minimum(size_t /*block*/) const { return load(&data->factors[1][row]); }
};

/// Unpacks `count` blocks, which make up whole stored blocks.
template <class Source>
void unpack(const std::byte* stored, size_t count, UnpackedBlock* HWY_RESTRICT out) {
    static_assert(Source::kScales == 1 || !Source::kHasMinimum);
    for (size_t done = 0; done < count; done += Source::kBlocks, stored += Source::kBytes) {
        for (size_t row = 0; row < kPanelRows; row += kLanes) {
            Source source;
            source.data = stored;
            source.row = row;
            REPRISE_UNROLLED
            for (size_t block = 0; block < Source::kBlocks; ++block) {
                UnpackedBlock& to = out[done + block];
                REPRISE_UNROLLED
                for (size_t step = 0; step < kSteps; ++step) {
                    hn::Store(source.quants(block, step), kU32, &to.quants[step][row]);
                }
                REPRISE_UNROLLED
                for (size_t part = 0; part < Source::kScales; ++part) {
                    store(source.scale(block, part), &to.factors[part][row]);
                }
                if constexpr (Source::kHasMinimum) store(source.minimum(block), &to.factors[1][row]);
            }
        }
    }
}

}  // namespace reprise::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
