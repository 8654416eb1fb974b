// How to read each quantised type from a panel. Highway includes this once for each target.
//
// Every type is seen alike, as blocks of 32 columns in 8 steps of 4. A step gives each lane the 4 unsigned
// bytes q of its row, and a weight is scale * (q - kOffset) - minimum. rearrange.h says where the bits of
// a block lie, if not as in the file.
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

inline constexpr hn::Repartition<uint8_t, FloatTag> kU8;
inline constexpr hn::Repartition<int8_t, FloatTag> kI8;
inline constexpr hn::Repartition<uint16_t, FloatTag> kU16;
inline constexpr hn::Repartition<int16_t, FloatTag> kI16;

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
    static constexpr bool kIsInterleaved = false;  ///< Whether columns come as interleaved_position() says.
    static constexpr bool kIsUnrolled = true;  ///< Whether a block's number must be a constant, to be fast.

    const std::byte* data;
    size_t row;

    /// Does the work that all steps of `block` share. Call it before quants().
    HWY_INLINE void prepare(size_t /*block*/) {}

    [[nodiscard]] HWY_INLINE Floats half(size_t index) const {
        return load(reinterpret_cast<const hwy::float16_t*>(data) + index * kPanelRows + row);
    }

    /// The same place, read as a whole number.
    template <class T>
    [[nodiscard]] HWY_INLINE Words half_bits(size_t index) const {
        const T* numbers = reinterpret_cast<const T*>(data) + index * kPanelRows + row;
        return hn::PromoteTo(kU32, hn::LoadU(hn::Rebind<T, FloatTag>(), numbers));
    }

    [[nodiscard]] HWY_INLINE Words word(size_t index) const {
        const auto* words =
            reinterpret_cast<const uint32_t*>(data + kLayout.halves * kLayout.half_bytes * kPanelRows);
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

/// The bits of `mask` from `chosen`, and the others from `rest`.
HWY_INLINE Words merge_bits(uint32_t mask, Words chosen, Words rest) {
    return hn::BitwiseIfThenElse(hn::Set(kU32, mask), chosen, rest);
}

/// Replaces each byte by the entry of a table of 16, plus `offset`, that its low or high nibble selects.
HWY_INLINE Words look_up_nibbles(const int8_t* table, int offset, Words bytes, size_t nibble) {
    const auto entries =
        hn::Add(hn::BitCast(kU8, hn::LoadDup128(kI8, table)), hn::Set(kU8, static_cast<uint8_t>(offset)));
#if HWY_TARGET == HWY_AVX3_DL  // The table repeats across the vector, so the other bits need not be cleared.
    return Words{
        _mm512_permutexvar_epi8(hn::ShiftRightSame(bytes, static_cast<int>(4 * nibble)).raw, entries.raw)};
#else
    return hn::BitCast(kU32,
                       hn::TableLookupBytes(entries, hn::BitCast(kU8, byte_bits(bytes, 4 * nibble, 4))));
#endif
}

HWY_INLINE Floats to_floats(Words words) {
    return hn::ConvertTo(kF32, hn::BitCast(kI32, words));
}

template <WeightType kType>
struct Format;

/// Calls `body(block)` for each block of a stored one. `body` must be always inlined.
template <class Source, class Body>
HWY_INLINE void for_each_block(const Body& body) {
    if constexpr (Source::kIsUnrolled) {
        REPRISE_UNROLLED
        for (size_t block = 0; block < Source::kBlocks; ++block) body(block);
    } else {
        for (size_t block = 0; block < Source::kBlocks; ++block) body(block);
    }
}

/// A type whose block has one 16-bit scale.
template <WeightType kType>
struct PlainScale : Stored<kType> {
    [[nodiscard]] HWY_INLINE Floats scale(size_t /*block*/, size_t /*part*/) const { return this->half(0); }
};

template <>
struct Format<WeightType::q8_0> : PlainScale<WeightType::q8_0> {
    static constexpr int kOffset = 128;
    static constexpr int kLargest = 255;

    [[nodiscard]] HWY_INLINE Words quants(size_t /*block*/, size_t step) const { return word(step); }
};

template <class Scales>
struct FourBits : Scales {
    static constexpr int kLargest = 15;

    [[nodiscard]] HWY_INLINE Words quants(size_t /*block*/, size_t step) const {
        return byte_bits(this->word(step % 4), step / 4 * 4, 4);
    }
};

template <class Scales>
struct FiveBits : Scales {
    static constexpr int kLargest = 31;

    [[nodiscard]] HWY_INLINE Words quants(size_t /*block*/, size_t step) const {
        return hn::Or(byte_bits(this->word(1 + step % 4), step / 4 * 4, 4),
                      byte_bits(this->word(0), step, 1, 4));
    }
};

template <>
struct Format<WeightType::q4_0> : FourBits<PlainScale<WeightType::q4_0>> {
    static constexpr int kOffset = 8;
};

template <>
struct Format<WeightType::q5_0> : FiveBits<PlainScale<WeightType::q5_0>> {
    static constexpr int kOffset = 16;
};

/// A type whose block has a 16-bit scale, and a 16-bit number that is added to every weight.
template <WeightType kType>
struct PlainMinimum : PlainScale<kType> {
    static constexpr bool kHasMinimum = true;

    [[nodiscard]] HWY_INLINE Floats minimum(size_t /*block*/, size_t /*part*/) const {
        return hn::Neg(this->half(1));
    }
};

template <>
struct Format<WeightType::q4_1> : FourBits<PlainMinimum<WeightType::q4_1>> {};

template <>
struct Format<WeightType::q5_1> : FiveBits<PlainMinimum<WeightType::q5_1>> {};

template <>
struct Format<WeightType::q1_0> : PlainScale<WeightType::q1_0> {
    static constexpr int kOffset = 1;
    static constexpr int kLargest = 2;

    [[nodiscard]] HWY_INLINE Words quants(size_t block, size_t step) const {
        return byte_bits(word(block), step, 1, 1);
    }
};

template <>
struct Format<WeightType::q2_0> : PlainScale<WeightType::q2_0> {
    static constexpr int kOffset = 1;
    static constexpr int kLargest = 3;

    [[nodiscard]] HWY_INLINE Words quants(size_t block, size_t step) const {
        return byte_bits(word(block * 2 + step / 4), step % 4 * 2, 2);
    }
};

template <>
struct Format<WeightType::tq2_0> : PlainScale<WeightType::tq2_0> {
    static constexpr int kOffset = 1;
    static constexpr int kLargest = 3;

    [[nodiscard]] HWY_INLINE Words quants(size_t block, size_t step) const {
        return byte_bits(word(block / 4 * 8 + step), block % 4 * 2, 2);
    }
};

/// A byte is a fraction of 256, and holds five weights as its digits in base 3.
template <>
struct Format<WeightType::tq1_0> : PlainScale<WeightType::tq1_0> {
    static constexpr int kOffset = 1;
    static constexpr int kLargest = 2;

    [[nodiscard]] HWY_INLINE Words quants(size_t block, size_t step) const {
        const size_t at = block * kSteps + step;
        if (at < 40) return digits(word(at % 8), at / 8);
        return at < 60 ? digits(word(8 + at % 4), (at - 40) / 4) : digits(word(12), at - 60);
    }

    /// A product drops the earlier digits, and a product by 3 carries the next one out. Machines multiply no
    /// bytes, so the even and the odd ones each take the top of 16 bits.
    static HWY_INLINE Words digits(Words bytes, size_t place) {
        constexpr uint16_t kPowers[] = {1, 3, 9, 27, 81};
        const auto pairs = hn::BitCast(kU16, bytes);
        const auto even = hn::Mul(pairs, hn::Set(kU16, static_cast<uint16_t>(kPowers[place] << 8)));
        const auto odd = hn::Mul(hn::And(pairs, hn::Set(kU16, 0xFF00)), hn::Set(kU16, kPowers[place]));
        return merge_bits(0x00FF00FFU, hn::BitCast(kU32, hn::MulHigh(even, hn::Set(kU16, 3))),
                          hn::BitCast(kU32, hn::MulHigh(odd, hn::Set(kU16, 3 << 8))));
    }
};

inline constexpr int8_t kNonLinearValues[16] = {-127, -104, -83, -65, -49, -35, -22, -10,
                                                1,    13,   25,  38,  53,  69,  89,  113};

template <>
struct Format<WeightType::iq4_nl> : PlainScale<WeightType::iq4_nl> {
    static constexpr int kOffset = 128;
    static constexpr int kLargest = 255;

    [[nodiscard]] HWY_INLINE Words quants(size_t /*block*/, size_t step) const {
        return look_up_nibbles(kNonLinearValues, kOffset, word(step % 4), step / 4);
    }
};

template <>
struct Format<WeightType::iq4_xs> : Stored<WeightType::iq4_xs> {
    static constexpr int kOffset = 128;
    static constexpr int kLargest = 255;

    [[nodiscard]] HWY_INLINE Words quants(size_t block, size_t step) const {
        return look_up_nibbles(kNonLinearValues, kOffset, word(1 + block * 4 + step % 4), step / 4);
    }

    [[nodiscard]] HWY_INLINE Floats scale(size_t block, size_t /*part*/) const {
        const Words bits =
            hn::Or(word_bits(word(0), block * 4, 4), word_bits(half_bits<uint16_t>(1), block * 2, 2, 4));
        return hn::Mul(half(0), hn::Sub(to_floats(bits), splat(32)));
    }
};

/// The 4-bit floats, doubled to make them whole.
inline constexpr int8_t kFloat4Values[16] = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};

template <>
struct Format<WeightType::mxfp4> : Stored<WeightType::mxfp4> {
    static constexpr int kOffset = 12;
    static constexpr int kLargest = 24;

    [[nodiscard]] HWY_INLINE Words quants(size_t /*block*/, size_t step) const {
        return look_up_nibbles(kFloat4Values, kOffset, word(step % 4), step / 4);
    }

    /// 2^(byte - 128). The two least would be slow denormals, and count as zero.
    [[nodiscard]] HWY_INLINE Floats scale(size_t /*block*/, size_t /*part*/) const {
        const Words one = hn::Set(kU32, 1);
        return hn::BitCast(kF32, hn::ShiftLeft<23>(hn::Sub(hn::Max(half_bits<uint8_t>(0), one), one)));
    }
};

template <>
struct Format<WeightType::nvfp4> : Stored<WeightType::nvfp4> {
    static constexpr size_t kScales = 2;
    static constexpr int kOffset = 12;
    static constexpr int kLargest = 24;

    [[nodiscard]] HWY_INLINE Words quants(size_t block, size_t step) const {
        return look_up_nibbles(kFloat4Values, kOffset, word(block * 4 + step / 4 * 2 + step % 2),
                               step / 2 % 2);
    }

    /// Half of an 8-bit float, whose bits are the top ones of a 16-bit float that is 256 times smaller. Its
    /// NaN counts as zero.
    [[nodiscard]] HWY_INLINE Floats scale(size_t block, size_t part) const {
        const hn::Rebind<uint16_t, FloatTag> halves;
        const auto* bytes = reinterpret_cast<const uint8_t*>(data) + (block * 2 + part) * kPanelRows + row;
        auto bits = hn::PromoteTo(halves, hn::LoadU(hn::Rebind<uint8_t, FloatTag>(), bytes));
        bits = hn::IfThenZeroElse(hn::Eq(bits, hn::Set(halves, 0x7F)), hn::And(bits, hn::Set(halves, 0x7F)));
        return hn::Mul(hn::PromoteTo(kF32, hn::BitCast(kF16, hn::ShiftLeft<7>(bits))), splat(128));
    }
};

template <>
struct Format<WeightType::q2_k> : Stored<WeightType::q2_k> {
    static constexpr size_t kScales = 2;
    static constexpr bool kHasMinimum = true;
    static constexpr int kLargest = 3;

    [[nodiscard]] HWY_INLINE Words quants(size_t block, size_t step) const {
        return byte_bits(word(4 + block / 4 * 8 + step), block % 4 * 2, 2);
    }

    [[nodiscard]] HWY_INLINE Floats scale(size_t block, size_t part) const {
        return field(block * 2 + part, 0);
    }
    [[nodiscard]] HWY_INLINE Floats minimum(size_t block, size_t part) const {
        return field(block * 2 + part, 1);
    }

    [[nodiscard]] HWY_INLINE Floats field(size_t index, size_t which) const {
        return hn::Mul(half(which), to_floats(word_bits(word(index / 4), index % 4 * 8 + which * 4, 4)));
    }
};

template <>
struct Format<WeightType::q3_k> : Stored<WeightType::q3_k> {
    static constexpr size_t kScales = 2;
    static constexpr int kOffset = 4;
    static constexpr int kLargest = 7;

    [[nodiscard]] HWY_INLINE Words quants(size_t block, size_t step) const {
        const size_t first = 3 + block * 3;
        if (step < 6) return byte_bits(word(first + step / 2), step % 2 * 3, 3);
        return hn::Or(byte_bits(word(first + step - 6), 6, 2), byte_bits(word(first + 2), step, 1, 2));
    }

    [[nodiscard]] HWY_INLINE Floats scale(size_t block, size_t part) const {
        const size_t index = block * 2 + part;
        const size_t byte = index % 4 * 8;
        const Words bits = hn::Or(word_bits(word(index / 4 % 2), byte + index / 8 * 4, 4),
                                  word_bits(word(2), byte + index / 4 * 2, 2, 4));
        return hn::Mul(half(0), hn::Sub(to_floats(bits), splat(32)));
    }
};

/// A type whose first three words hold a 6-bit scale and minimum for each of 8 blocks.
template <WeightType kType>
struct SixBitScales : Stored<kType> {
    static constexpr bool kHasMinimum = true;

    [[nodiscard]] HWY_INLINE Floats scale(size_t block, size_t /*part*/) const { return field(block, 0); }
    [[nodiscard]] HWY_INLINE Floats minimum(size_t block, size_t /*part*/) const { return field(block, 1); }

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
        const size_t first = 4 + block * 6 + step / 4 * 3;
        if (step % 4 < 3) return byte_bits(word(first + step % 4), 0, 6);
        return hn::Or3(byte_bits(word(first), 6, 2), byte_bits(word(first + 1), 6, 2, 2),
                       byte_bits(word(first + 2), 6, 2, 4));
    }

    [[nodiscard]] HWY_INLINE Floats scale(size_t block, size_t part) const {
        const size_t index = block * 2 + part;
        const Words at_top = hn::ShiftLeftSame(word(index / 4), static_cast<int>(24 - index % 4 * 8));
        return hn::Mul(half(0), hn::ConvertTo(kF32, hn::ShiftRight<24>(hn::BitCast(kI32, at_top))));
    }
};

/// One block of a panel with its bit fields unpacked, for use on many tokens.
template <size_t kScales, bool kHasMinimum>
struct alignas(kCacheLine) UnpackedBlock {
    uint32_t quants[kSteps][kPanelRows];
    float scales[kScales][kPanelRows];
    float minimums[kHasMinimum ? kScales : 1][kPanelRows];
};

template <class Source>
using UnpackedFrom = UnpackedBlock<Source::kScales, Source::kHasMinimum>;

/// Reads an UnpackedBlock as a Format reads a stored one.
template <class Block>
struct Unpacked {
    const Block* data;
    size_t row;

    [[nodiscard]] HWY_INLINE Words quants(size_t /*block*/, size_t step) const {
        return hn::Load(kU32, &data->quants[step][row]);
    }
    [[nodiscard]] HWY_INLINE Floats scale(size_t /*block*/, size_t part) const {
        return load(&data->scales[part][row]);
    }
    [[nodiscard]] HWY_INLINE Floats minimum(size_t /*block*/, size_t part) const {
        return load(&data->minimums[part][row]);
    }
};

/// Unpacks `count` blocks, which make up whole stored blocks. `kLess` is taken from every byte.
template <class Source, int kLess = 0>
void unpack(const std::byte* stored, size_t count, UnpackedFrom<Source>* HWY_RESTRICT out) {
    for (size_t done = 0; done < count; done += Source::kBlocks, stored += Source::kBytes) {
        for (size_t row = 0; row < kPanelRows; row += kLanes) {
            Source source;
            source.data = stored;
            source.row = row;
            for_each_block<Source>([&](size_t block) HWY_ATTR __attribute__((always_inline)) {
                source.prepare(block);
                UnpackedFrom<Source>& to = out[done + block];
                REPRISE_UNROLLED
                for (size_t step = 0; step < kSteps; ++step) {
                    const auto bytes =
                        hn::Sub(hn::BitCast(kU8, source.quants(block, step)), hn::Set(kU8, kLess));
                    hn::Store(hn::BitCast(kU32, bytes), kU32, &to.quants[step][row]);
                }
                REPRISE_UNROLLED
                for (size_t part = 0; part < Source::kScales; ++part) {
                    store(source.scale(block, part), &to.scales[part][row]);
                    if constexpr (Source::kHasMinimum)
                        store(source.minimum(block, part), &to.minimums[part][row]);
                }
            });
        }
    }
}

}  // namespace reprise::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
