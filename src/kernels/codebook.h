#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "kernels/panel.h"

// The IQ1, IQ2 and IQ3 types store a group of 4 or 8 weights as an index into a codebook, and their signs
// apart. A weight's code is the rank of its value among the few values that the codebook has.
//
// In a panel, all these types have one layout. The words that a file block's eight blocks share come first:
// the scales, and then a plane for each index bit beyond the eighth, with a byte for each index of a look-up
// and a bit for each block. Each block follows, with a word of four index bytes for each look-up, and its
// signs.
namespace reprise::kernels {

/// How the weights of a group differ from their codebook entry.
enum class Signs : uint8_t {
    stored,  ///< Each has a sign bit.
    parity,  ///< Of every eight an even number is negative, so one sign bit is spare for other data.
    offset,  ///< One bit moves them all down by 2.
};

struct CodebookLayout {
    size_t group = 0;      ///< The weights in an entry. Zero for a type without a codebook.
    size_t high_bits = 0;  ///< Of an index, beyond its low byte.
    Signs signs = Signs::stored;
    size_t scales = 1;       ///< In a block of 32 columns.
    size_t scale_words = 0;  ///< Zero if the scales are in the spare sign bits.
    float unit = 0.125F;     ///< A weight is a whole number times this, an odd number and the 16-bit scale.
    int largest = 0;         ///< The largest magnitude of those whole numbers.

    [[nodiscard]] constexpr size_t entries() const { return size_t{256} << high_bits; }
    [[nodiscard]] constexpr size_t look_ups() const { return 8 / group; }

    /// A type with spare sign bits has no planes, as its one high bit is there.
    [[nodiscard]] constexpr size_t plane(size_t look_up, size_t bit) const {
        return scale_words + look_up * high_bits + bit;
    }

    /// The last of the shared words, if each group of the type has its own offset.
    [[nodiscard]] constexpr size_t offset_word() const { return plane(look_ups(), 0); }
    [[nodiscard]] constexpr bool has_offset_word() const { return signs == Signs::offset && scales == 2; }

    [[nodiscard]] constexpr size_t index_word(size_t block, size_t look_up) const {
        const size_t shared =
            signs == Signs::parity ? scale_words : offset_word() + (has_offset_word() ? 1 : 0);
        return shared + block * (look_ups() + (signs == Signs::offset ? 0 : 1)) + look_up;
    }

    [[nodiscard]] constexpr size_t sign_word(size_t block) const { return index_word(block, look_ups()); }
};

constexpr CodebookLayout codebook_layout(WeightType type) {
    using enum Signs;
    switch (type) {
        case WeightType::iq1_s:
            return {.group = 8, .high_bits = 3, .signs = offset, .scale_words = 1, .largest = 9};
        case WeightType::iq1_m:
            return {.group = 8, .high_bits = 3, .signs = offset, .scales = 2, .scale_words = 2, .largest = 9};
        case WeightType::iq2_xxs: return {.group = 8, .signs = parity, .largest = 43};
        case WeightType::iq2_xs:
            return {
                .group = 8, .high_bits = 1, .signs = parity, .scales = 2, .scale_words = 2, .largest = 43};
        case WeightType::iq2_s:
            return {.group = 8, .high_bits = 2, .scales = 2, .scale_words = 2, .largest = 43};
        case WeightType::iq3_xxs: return {.group = 4, .signs = parity, .unit = 0.25F, .largest = 62};
        case WeightType::iq3_s:
            return {.group = 4, .high_bits = 1, .scale_words = 1, .unit = 1, .largest = 15};
        default: return {};
    }
}

constexpr bool has_codebook(WeightType type) {
    return codebook_layout(type).group != 0;
}

/// Where one of a block's 32 columns comes in the kernel's order. A word holds two entries of 16 bits, so a
/// step takes two columns from each of two groups. Pairs of columns stay together, and so do halves of a
/// block.
constexpr size_t interleaved_position(size_t column) {
    return column / 16 * 16 + column % 8 / 2 * 4 + column / 8 % 2 * 2 + column % 2;
}

/// The bit of a sign word for one of a block's columns. The low and high nibbles of a byte serve two steps.
constexpr size_t sign_bit(size_t column) {
    const size_t step = interleaved_position(column) / 4;
    return interleaved_position(column) % 4 * 8 + step % 2 * 4 + step / 2;
}

/// The sign bits of the first column of each eight, which Signs::parity uses for other data.
inline constexpr uint32_t kSpareSignBits = 0x00050005U;

template <WeightType kType>
struct alignas(64) Codebook {
    static constexpr size_t kEntries = codebook_layout(kType).entries();

    /// The codes of a group's weights.
    std::array<uint16_t, kEntries> entries;
    /// The low and the high byte of each entry, for machines that permute bytes.
    std::array<std::array<uint8_t, kEntries>, 2> bytes;
    /// Each entry in both halves of a word, for machines that gather words.
    std::array<uint32_t, kEntries> doubled;
    /// By a code, plus 8 if its sign bit is set.
    std::array<int8_t, 16> values;
};

/// Only learn_codebook() writes it.
template <WeightType kType>
Codebook<kType>& codebook_of() {
    static constinit Codebook<kType> codebook{};
    return codebook;
}

/// Dequantises `count` weights as they are stored in a file.
using Dequantize = void (*)(const void* stored, float* weights, int64_t count);

/// Derives the codebook of `type`, if it has one, from what `dequantize` makes of each index. No kernel may
/// run on the type before this. Thread-safe; only the first call for a type does any work.
void learn_codebook(WeightType type, Dequantize dequantize);

/// Whether the kernels can run on `type`.
[[nodiscard]] bool is_ready(WeightType type);

}  // namespace reprise::kernels
