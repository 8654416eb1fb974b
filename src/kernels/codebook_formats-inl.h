// How to read the types that have a codebook from a panel. codebook.h describes their layout. Highway
// includes this once for each target.
#if defined(REPRISE_KERNELS_CODEBOOK_FORMATS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef REPRISE_KERNELS_CODEBOOK_FORMATS_INL_H
#undef REPRISE_KERNELS_CODEBOOK_FORMATS_INL_H
#else
#define REPRISE_KERNELS_CODEBOOK_FORMATS_INL_H
#endif

#include <bit>

#include "kernels/codebook.h"
#include "kernels/formats-inl.h"

HWY_BEFORE_NAMESPACE();
namespace reprise::kernels::HWY_NAMESPACE {

/// Four indexes in each lane. Their low bytes are in `low`, and each further bit is bit `bit` of a plane's
/// byte.
template <size_t kHighBits>
struct Indexes {
    HWY_INLINE Indexes() {}  // GCC would compile an implicit one for the baseline target, which fails on Arm.

    Words low;
    Words planes[std::max<size_t>(kHighBits, 1)];
    size_t bit;
};

/// The 16-bit entries for the first and third of four indexes, and for the second and fourth.
struct Entries {
    Words even;
    Words odd;
};

inline constexpr uint32_t kEvenBytes = 0x00FF00FFU;

#if HWY_TARGET == HWY_AVX3_DL

/// One instruction looks 64 bytes up in a table of 128, so even sixteen of them beat gathers.
template <size_t kEntries>
HWY_INLINE __m512i permute_bytes(const uint8_t* table, __m512i low, const __mmask64* bits) {
    if constexpr (kEntries == 256) {
        const auto part = [&](size_t index) HWY_ATTR { return _mm512_load_si512(table + 64 * index); };
        // Bytes outside the mask keep their index, for the second half of the table.
        const __m512i half = _mm512_mask2_permutex2var_epi8(part(0), low, ~bits[0], part(1));
        return _mm512_mask2_permutex2var_epi8(part(2), half, bits[0], part(3));
    } else {
        return _mm512_mask_blend_epi8(bits[std::countr_zero(kEntries / 256)],
                                      permute_bytes<kEntries / 2>(table, low, bits),
                                      permute_bytes<kEntries / 2>(table + kEntries / 2, low, bits));
    }
}

template <WeightType kType, size_t kHighBits>
HWY_INLINE Entries look_up(const Codebook<kType>& codebook, const Indexes<kHighBits>& indexes) {
    constexpr size_t kEntries = Codebook<kType>::kEntries;
    __mmask64 bits[kHighBits + 1] = {_mm512_movepi8_mask(indexes.low.raw)};
    const __m512i bit = hn::Set(kU32, 0x01010101U << indexes.bit).raw;
    REPRISE_UNROLLED
    for (size_t i = 0; i != kHighBits; ++i) bits[i + 1] = _mm512_test_epi8_mask(indexes.planes[i].raw, bit);
    const Words low{permute_bytes<kEntries>(codebook.bytes[0].data(), indexes.low.raw, bits)};
    const Words high{permute_bytes<kEntries>(codebook.bytes[1].data(), indexes.low.raw, bits)};
    return {.even = merge_bits(kEvenBytes, low, hn::ShiftLeft<8>(high)),
            .odd = merge_bits(kEvenBytes, hn::ShiftRight<8>(low), high)};
}

#else

#if HWY_TARGET == HWY_AVX3
/// One instruction looks 32 indexes up in a table of 64.
template <size_t kEntries, class Halves>
HWY_INLINE Halves permute_halves(const uint16_t* table, Halves indexes) {
    if constexpr (kEntries == 64) {
        return Halves{
            _mm512_permutex2var_epi16(_mm512_load_si512(table), indexes.raw, _mm512_load_si512(table + 32))};
    } else {
        return hn::IfThenElse(hn::TestBit(indexes, hn::Set(kU16, kEntries / 2)),
                              permute_halves<kEntries / 2>(table + kEntries / 2, indexes),
                              permute_halves<kEntries / 2>(table, indexes));
    }
}
#endif

/// Replaces the two 16-bit indexes of each lane by their entries.
template <WeightType kType>
HWY_INLINE Words look_up(const Codebook<kType>& codebook, Words indexes) {
#if HWY_TARGET == HWY_AVX3  // A larger table takes so many permutes that gathers are faster.
    constexpr size_t kEntries = Codebook<kType>::kEntries;
    if constexpr (kEntries <= 1024)
        return hn::BitCast(kU32,
                           permute_halves<kEntries>(codebook.entries.data(), hn::BitCast(kU16, indexes)));
#endif
    const auto gather = [&](Words index) HWY_ATTR {
        return hn::BitCast(kU16, hn::GatherIndex(kU32, codebook.doubled.data(), hn::BitCast(kI32, index)));
    };
    return hn::BitCast(kU32,
                       hn::OddEven(gather(hn::ShiftRight<16>(indexes)), gather(word_bits(indexes, 0, 16))));
}

template <WeightType kType, size_t kHighBits>
HWY_INLINE Entries look_up(const Codebook<kType>& codebook, const Indexes<kHighBits>& indexes) {
    Words high = hn::Zero(kU32);
    REPRISE_UNROLLED
    for (size_t i = 0; i != kHighBits; ++i) {
        const Words bits = byte_bits(indexes.planes[i], indexes.bit, 1);
        high = hn::Or(high, hn::ShiftLeftSame(bits, static_cast<int>(i)));
    }
    return {.even = look_up(codebook, merge_bits(kEvenBytes, indexes.low, hn::ShiftLeft<8>(high))),
            .odd = look_up(codebook, merge_bits(kEvenBytes, hn::ShiftRight<8>(indexes.low), high))};
}

#endif

template <WeightType kType>
    requires(has_codebook(kType))
struct Format<kType> : Stored<kType> {
    static constexpr CodebookLayout kCodebook = codebook_layout(kType);
    static constexpr size_t kScales = kCodebook.scales;
    static constexpr int kOffset = kCodebook.largest;
    static constexpr int kLargest = 2 * kCodebook.largest;
    static constexpr bool kIsInterleaved = true;
    static constexpr bool kIsUnrolled = false;

    HWY_INLINE Format() {}  // GCC would compile an implicit one for the baseline target, which fails on Arm.

    HWY_INLINE void prepare(size_t block) {
        Words codes[4];
        const Entries first = look_up(codebook_of<kType>(), indexes(block, 0));
        if constexpr (kCodebook.group == 8) {
            codes[0] = first.even;
            codes[1] = hn::ShiftRight<2>(first.even);
            codes[2] = first.odd;
            codes[3] = hn::ShiftRight<2>(first.odd);
        } else {
            const Entries second = look_up(codebook_of<kType>(), indexes(block, 1));
            codes[0] = first.even;
            codes[1] = first.odd;
            codes[2] = second.even;
            codes[3] = second.odd;
        }
        const Words all_signs = signs(block);
        REPRISE_UNROLLED
        for (int i = 0; i < 4; ++i)
            nibbles[i] = merge_bits(0x77777777U, codes[i], hn::ShiftLeftSame(all_signs, 3 - i));
    }

    [[nodiscard]] HWY_INLINE Words quants(size_t /*block*/, size_t step) const {
        return look_up_nibbles(codebook_of<kType>().values.data(), kOffset, nibbles[step / 2], step % 2);
    }

    [[nodiscard]] HWY_INLINE Floats scale(size_t block, size_t part) const {
        const Floats odd = hn::MulAdd(to_floats(scale_bits(block * kScales + part)),
                                      splat(2 * kCodebook.unit), splat(kCodebook.unit));
        return hn::Mul(shared_scale(), odd);
    }

    [[nodiscard]] HWY_INLINE Indexes<kCodebook.high_bits> indexes(size_t block, size_t look_up) const {
        Indexes<kCodebook.high_bits> result;
        result.low = this->word(kCodebook.index_word(block, look_up));
        if constexpr (kCodebook.signs == Signs::parity) {
            const Words spare = this->word(kCodebook.sign_word(block));
            result.planes[0] = merge_bits(kEvenBytes, spare, hn::ShiftLeft<6>(spare));
            result.bit = 0;
        } else {
            REPRISE_UNROLLED
            for (size_t i = 0; i < kCodebook.high_bits; ++i)
                result.planes[i] = this->word(kCodebook.plane(look_up, i));
            result.bit = block;
        }
        return result;
    }

    /// A block's 32 sign bits, each where sign_bit() says.
    [[nodiscard]] HWY_INLINE Words signs(size_t block) const {
        if constexpr (kCodebook.has_offset_word()) {
            // A product spreads each group's bit over its eight.
            const Words bits = hn::ShiftRightSame(this->word(kCodebook.offset_word()),
                                                  static_cast<int>(block / 2 * 4 + block % 2));
            return hn::BitCast(kU32, hn::Mul(hn::BitCast(kU16, hn::And(bits, hn::Set(kU32, kSpareSignBits))),
                                             hn::Set(kU16, 0x3333)));
        } else if constexpr (kCodebook.signs == Signs::offset) {
            const Words at_top = hn::ShiftLeftSame(this->word(0), static_cast<int>(28 - 4 * block));
            return hn::BitCast(kU32, hn::BroadcastSignBit(hn::BitCast(kI32, at_top)));
        } else if constexpr (kCodebook.signs == Signs::parity) {
            const Words stored = this->word(kCodebook.sign_word(block));
            Words parity = hn::Xor(stored, hn::ShiftRight<8>(stored));
            parity = hn::Xor(parity, hn::ShiftRight<4>(parity));
            parity = hn::Xor(parity, hn::ShiftRight<1>(parity));
            return hn::Xor(stored, hn::And(parity, hn::Set(kU32, kSpareSignBits)));
        } else {
            return this->word(kCodebook.sign_word(block));
        }
    }

    [[nodiscard]] HWY_INLINE Words scale_bits(size_t index) const {
        if constexpr (kCodebook.scale_words == 0) {
            const Words spare =
                hn::And(this->word(kCodebook.sign_word(index)), hn::Set(kU32, kSpareSignBits));
            return word_bits(hn::Or(spare, hn::ShiftRight<15>(spare)), 0, 4);
        } else if constexpr (kType == WeightType::iq1_m) {
            return word_bits(this->word(index / 8), index / 4 % 2 * 16 + index % 4 * 3, 3);
        } else {
            return word_bits(this->word(index / 8), index % 8 * 4, kType == WeightType::iq1_s ? 3 : 4);
        }
    }

    [[nodiscard]] HWY_INLINE Floats shared_scale() const {
        if constexpr (kType == WeightType::iq1_m) {  // It lies in the top nibbles of the scales' four halves.
            const Words nibble_pairs =
                merge_bits(0x000F000FU, hn::ShiftRight<12>(this->word(0)), hn::ShiftRight<4>(this->word(1)));
            const Words bits = hn::And(nibble_pairs, hn::Set(kU32, 0x0F0F0F0FU));
            const Words whole = hn::Or(bits, hn::ShiftRight<12>(bits));
            return hn::PromoteTo(kF32,
                                 hn::BitCast(kF16, hn::TruncateTo(hn::Rebind<uint16_t, FloatTag>(), whole)));
        } else {
            return this->half(0);
        }
    }

    /// Of the prepared block: a code and a sign for each weight. Two steps share a word.
    Words nibbles[4];
};

}  // namespace reprise::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
