#pragma once

#include <ggml.h>

#include <cstdint>
#include <string_view>

namespace reprise::hub {

/// What a matrix does, as far as that bears on the precision it needs.
struct MatrixRole {
    enum class Kind : uint8_t {
        ordinary,
        output,
        attention_value,
        feed_forward_down,
        unrounded,  ///< So small that it stays F32.
    };
    Kind kind = Kind::ordinary;
    uint32_t layer = 0;
    uint32_t layers = 1;
    bool shares_heads = false;  ///< Several query heads read each key and value head.
};

/// A named choice of types for a model's matrices. It is the choice of llama.cpp's quantizer, so that an
/// import is the model that people know by that name.
struct Quantization {
    std::string_view name;
    ggml_type type;
    uint32_t file_type;  ///< Its number in `general.file_type`.
    bool is_mixed;       ///< Some layers get more bits.

    /// By name, in either case; Q8_0 for an empty one. Throws, with the choices, for any other.
    static const Quantization& named(std::string_view name);

    [[nodiscard]] ggml_type type_for(const MatrixRole& role, uint64_t columns) const;
};

}  // namespace reprise::hub
