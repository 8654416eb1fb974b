#pragma once

#include <ggml.h>

#include <cstdint>
#include <string_view>

namespace reprise::hub {

/// A matrix's role in the model, which determines the precision that it needs.
struct MatrixRole {
    enum class Kind : uint8_t {
        ordinary,
        output,
        attention_value,
        feed_forward_down,
        unquantized,  ///< So small that it stays F32.
    };
    Kind kind = Kind::ordinary;
    uint32_t layer = 0;
    uint32_t layers = 1;
    bool has_grouped_heads = false;  ///< Grouped-query attention.
};

/// A quantization scheme, such as Q4_K_M. It assigns types as llama.cpp's quantizer does, so that an import
/// matches the GGUF files that are published under that name.
struct Quantization {
    std::string_view name;
    ggml_type type;
    uint32_t file_type;  ///< Its number in `general.file_type`.
    bool is_mixed;       ///< Some layers get more bits.

    /// Looks a scheme up by name, ignoring case. An empty name means Q8_0. Throws, with the choices, for an
    /// unknown one.
    static const Quantization& named(std::string_view name);

    [[nodiscard]] ggml_type type_for(const MatrixRole& role, uint64_t columns) const;
};

}  // namespace reprise::hub
