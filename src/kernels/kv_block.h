#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

namespace reprise::kernels {

/// The tokens of one page. Pages lie on a fixed grid: page p starts at token p * kPageTokens.
inline constexpr size_t kPageTokens = 64;

enum class KvType : uint8_t { f16, q8_0, q4_0 };

/// A part of a block: `lines` runs of kPageTokens cells, each cell `cell_bytes` of one token.
struct Strip {
    size_t lines = 0;
    size_t cell_bytes = 0;

    [[nodiscard]] size_t bytes() const { return lines * kPageTokens * cell_bytes; }
};

/// The form of a block: one head's keys, or its values, for the tokens of a page. Keys lie element by
/// element and values token by token, so that in both products a vector lane is one output.
struct BlockForm {
    enum class Side : uint8_t { key, value };

    Side side = Side::key;
    KvType type = KvType::f16;
    size_t size = 0;  ///< Elements of the head; a multiple of 32 if quantised.

    /// The size that a token's values have in attention, where the extra elements are zero.
    [[nodiscard]] size_t padded_size() const { return side == Side::key ? size : (size + 15) / 16 * 16; }

    /// The numbers, then the scales of a quantised type.
    [[nodiscard]] std::array<Strip, 2> strips() const;

    [[nodiscard]] size_t bytes() const { return strips()[0].bytes() + strips()[1].bytes(); }

    bool operator==(const BlockForm&) const = default;
};

/// Rounds one token's head and puts it in `slot` of a block. False if it is not finite in that form.
bool write_cell(const BlockForm& form, std::span<const float> head, std::byte* block, size_t slot);

/// Expands a block to kPageTokens * padded_size() floats, in the block's own order.
void expand_block(const BlockForm& form, const std::byte* block, std::span<float> out);

/// Expands a slice of a block of keys: kPageTokens floats for each element from `first` on, as many as `out`
/// holds. If the keys are quantised, the slice starts and ends at multiples of 32 elements.
void expand_keys(const BlockForm& form, const std::byte* block, size_t first, std::span<float> out);

}  // namespace reprise::kernels
