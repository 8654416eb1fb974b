#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "kernels/codebook.h"
#include "kernels/panel.h"

// Where a panel keeps the bits of a block, for the types whose order in a file is slow to read. Only
// panel.cpp includes this. formats-inl.h and codebook_formats-inl.h read what it writes.
namespace reprise::kernels::packing {

/// One word of each of a panel's rows. The compiler's own vectors suffice for these few operations.
using Words = uint32_t __attribute__((vector_size(4 * kPanelRows), aligned(4), may_alias));

inline constexpr uint32_t kEachByte = 0x01010101U;

/// Adds `width` bits of each byte of `source`, from bit `from`, to `target` at bit `to`.
inline void put_bits(const Words& source, size_t from, size_t width, Words& target, size_t to) {
    target |= ((source >> from) & (((1U << width) - 1) * kEachByte)) << to;
}

/// The scales, then three words for each 32 columns. A word has two steps of 3 bits in each byte, and the
/// last two steps lie in the bits that are left.
inline void rearrange_q3_k(const Words* file, Words* panel) {
    for (size_t i = 0; i < 3; ++i) panel[i] = file[24 + i];
    for (size_t block = 0; block < 8; ++block) {
        Words* to = panel + 3 + block * 3;
#pragma GCC unroll 8
        for (size_t step = 0; step < 8; ++step) {
            const bool is_whole = step < 6;
            put_bits(file[8 + block / 4 * 8 + step], block % 4 * 2, 2, to[is_whole ? step / 2 : step - 6],
                     is_whole ? step % 2 * 3 : 6);
            put_bits(file[step], block, 1, to[is_whole ? step / 2 : 2], is_whole ? step % 2 * 3 + 2 : step);
        }
    }
}

/// The scales, then three words for each 16 columns. A word has one step of 6 bits in each byte, and the
/// fourth step lies in the bits that are left.
inline void rearrange_q6_k(const Words* file, Words* panel) {
    for (size_t i = 0; i < 4; ++i) panel[i] = file[48 + i];
    for (size_t part = 0; part < 16; ++part) {
        const size_t block = part / 2;
        const Words* low = file + block / 4 * 16 + block % 2 * 8 + part % 2 * 4;
        const Words* high = file + 32 + block / 4 * 8 + part % 2 * 4;
        const size_t low_at = block % 4 / 2 * 4;
        const size_t high_at = block % 4 * 2;
        Words* to = panel + 4 + part * 3;
        for (size_t step = 0; step < 3; ++step) {
            put_bits(low[step], low_at, 4, to[step], 0);
            put_bits(high[step], high_at, 2, to[step], 4);
            put_bits(step < 2 ? low[3] : high[3], step < 2 ? low_at + 2 * step : high_at, 2, to[step], 6);
        }
    }
}

/// Adds the field of `width` bits at bit `from` of `source` to `target`, at bit `to`.
inline void put_field(const Words* source, size_t from, size_t width, Words& target, size_t to) {
    target |= ((source[from / 32] >> (from % 32)) & ((1U << width) - 1)) << to;
}

/// Moves the field of column i, of `kWidth` bits, to the byte that i has in its step.
template <size_t kWidth>
void spread_over_bytes(Words& word) {
    const Words fields = word;
    word = Words{};
#pragma GCC unroll 32
    for (size_t column = 0; column < 32 / kWidth; ++column)
        put_field(&fields, column * kWidth, kWidth, word, column % 4 * 8 + column / 4 * kWidth);
}

/// Where the words of a file's block have the fields of one of its groups of columns, in bits.
struct GroupFields {
    size_t low = 0;    ///< The index's low byte.
    size_t high = 0;   ///< The index's other bits.
    size_t signs = 0;  ///< Those of the eight columns that the group is among, or its offset.
    size_t scale = 0;
};

constexpr GroupFields group_fields(WeightType type, size_t group) {
    const size_t block = group * codebook_layout(type).group / 32;
    switch (type) {
        case WeightType::iq1_s:
            return {
                .low = 8 * group, .high = 256 + 16 * block + group % 4 * 3, .scale = 256 + 16 * block + 12};
        case WeightType::iq1_m: return {.low = 8 * group, .high = 256 + 4 * group, .signs = 259 + 4 * group};
        case WeightType::iq2_xxs:
            return {.low = 64 * block + group % 4 * 8,
                    .signs = 64 * block + 32 + group % 4 * 7,
                    .scale = 64 * block + 60};
        case WeightType::iq2_xs: return {.low = 16 * group, .high = 16 * group + 8, .signs = 16 * group + 9};
        case WeightType::iq2_s: return {.low = 8 * group, .high = 512 + 2 * group, .signs = 256 + 8 * group};
        case WeightType::iq3_xxs:
            return {.low = 8 * group,
                    .signs = 512 + 32 * block + group % 8 / 2 * 7,
                    .scale = 512 + 32 * block + 28};
        case WeightType::iq3_s: return {.low = 8 * group, .high = 512 + group, .signs = 576 + group / 2 * 8};
        default: return {};
    }
}

template <WeightType kType>
void put_indexes(const Words* file, size_t block, Words* panel) {
    constexpr CodebookLayout kLayout = codebook_layout(kType);
    constexpr size_t kGroups = 32 / kLayout.group;
#pragma GCC unroll 8
    for (size_t group = 0; group < kGroups; ++group) {
        const GroupFields from = group_fields(kType, block * kGroups + group);
        // A look-up gives the entries of its even bytes together, and they must be 8 columns apart.
        const size_t byte = kLayout.group == 4 ? group % 4 : group % 2 * 2 + group / 2;
        put_field(file, from.low, 8, panel[kLayout.index_word(block, group / 4)], 8 * byte);
        for (size_t bit = 0; bit != kLayout.high_bits; ++bit) {
            if constexpr (kLayout.signs == Signs::parity) {
                put_field(file, from.high, 1, panel[kLayout.sign_word(block)], sign_bit(8 * group));
            } else {
                put_field(file, from.high + bit, 1, panel[kLayout.plane(group / 4, bit)], 8 * byte + block);
            }
        }
    }
}

template <WeightType kType>
void put_signs(const Words* file, size_t block, Words* panel) {
    constexpr CodebookLayout kLayout = codebook_layout(kType);
#pragma GCC unroll 4
    for (size_t first = 0; first < 32; first += 8) {
        const size_t from = group_fields(kType, (32 * block + first) / kLayout.group).signs;
        if constexpr (kLayout.has_offset_word()) {
            put_field(file, from, 1, panel[kLayout.offset_word()],
                      sign_bit(first) + block / 2 * 4 + block % 2);
        } else if constexpr (kLayout.signs != Signs::offset) {
            Words signs{};
            put_field(file, from, kLayout.signs == Signs::parity ? 7 : 8, signs, 0);
            if constexpr (kLayout.signs ==
                          Signs::parity) {  // The file omits the last sign, and we the first.
                Words parity = signs ^ (signs << 4);
                parity ^= parity << 2;
                parity ^= parity << 1;
                signs = (signs & 0x7EU) | (parity & 0x80U);
            }
#pragma GCC unroll 8
            for (size_t i = 0; i < 8; ++i)
                put_field(&signs, i, 1, panel[kLayout.sign_word(block)], sign_bit(first + i));
        }
    }
}

template <WeightType kType>
void put_scale(const Words* file, size_t block, Words* panel) {
    constexpr CodebookLayout kLayout = codebook_layout(kType);
    const size_t from = group_fields(kType, 32 * block / kLayout.group).scale;
    if constexpr (kLayout.scale_words == 0) {
        for (size_t bit = 0; bit < 4; ++bit)
            put_field(file, from + bit, 1, panel[kLayout.sign_word(block)], sign_bit(8 * bit));
    } else if constexpr (kType == WeightType::iq1_s) {
        put_field(file, from, 4, panel[0], 4 * block);  // The fourth bit is the block's offset.
    } else if (block < kLayout.scale_words) {
        panel[block] = file[block_layout(kType).words - kLayout.scale_words + block];
    }
}

template <WeightType kType>
void rearrange_with_codebook(const Words* file, Words* panel) {
    static_assert(codebook_layout(kType).index_word(8, 0) == block_layout(kType).words);
    for (size_t block = 0; block < 8; ++block) {
        put_indexes<kType>(file, block, panel);
        put_signs<kType>(file, block, panel);
        put_scale<kType>(file, block, panel);
    }
}

/// Moves the bits of a block so that they are cheap to read, and come in the order of their use.
template <WeightType kType>
void rearrange(Words* words) {
    constexpr size_t kWords = block_layout(kType).words;
    if constexpr (kType == WeightType::q8_0) {
        for (size_t i = 0; i < kWords; ++i) words[i] ^= 0x80 * kEachByte;  // Unsigned, with an offset.
    } else if constexpr (kType == WeightType::q5_0 || kType == WeightType::q5_1) {
        spread_over_bytes<1>(words[0]);  // The fifth bits.
    } else if constexpr (kType == WeightType::q1_0 || kType == WeightType::q2_0) {
        for (size_t i = 0; i < kWords; ++i) spread_over_bytes<kType == WeightType::q1_0 ? 1 : 2>(words[i]);
    } else if constexpr (kType == WeightType::q3_k || kType == WeightType::q6_k || has_codebook(kType)) {
        Words moved[kWords] = {};
        if constexpr (has_codebook(kType)) {
            rearrange_with_codebook<kType>(words, moved);
        } else {
            (kType == WeightType::q3_k ? rearrange_q3_k : rearrange_q6_k)(words, moved);
        }
        std::memcpy(words, moved, sizeof moved);
    }
}

}  // namespace reprise::kernels::packing
