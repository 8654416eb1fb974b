#include "hub/convert/quantization.h"

#include <fmt/format.h>

#include <array>

#include "base/error.h"
#include "hub/text.h"

namespace reprise::hub {
namespace {

using Kind = MatrixRole::Kind;

constexpr std::array<Quantization, 8> kQuantizations{{
    {"Q8_0", GGML_TYPE_Q8_0, 7, false},
    {"Q6_K", GGML_TYPE_Q6_K, 18, false},
    {"Q5_K_M", GGML_TYPE_Q5_K, 17, true},
    {"Q4_K_M", GGML_TYPE_Q4_K, 15, true},
    {"Q4_0", GGML_TYPE_Q4_0, 2, false},
    {"F16", GGML_TYPE_F16, 1, false},
    {"BF16", GGML_TYPE_BF16, 32, false},
    {"F32", GGML_TYPE_F32, 0, false},
}};

/// The first and last eighth of the layers, and every third one between.
bool is_sensitive(const MatrixRole& role) {
    if (role.kind != Kind::attention_value && role.kind != Kind::feed_forward_down) return false;
    const uint32_t eighth = role.layers / 8;
    return role.layer < eighth || role.layer >= 7 * role.layers / 8 || (role.layer - eighth) % 3 == 2;
}

ggml_type preferred_type(const Quantization& quantization, const MatrixRole& role) {
    if (role.kind == Kind::unquantized) return GGML_TYPE_F32;
    const ggml_type type = quantization.type;
    if (!ggml_is_quantized(type) || type == GGML_TYPE_Q8_0) return type;
    if (role.kind == Kind::output || (quantization.is_mixed && is_sensitive(role))) return GGML_TYPE_Q6_K;
    // In the 70B models the value matrices are so small a part that another bit is nearly free.
    const bool is_70b = role.layers == 80 && role.has_grouped_heads;
    return is_70b && role.kind == Kind::attention_value && type == GGML_TYPE_Q4_K ? GGML_TYPE_Q5_K : type;
}

/// A type with smaller blocks that is no less precise.
ggml_type fallback(ggml_type type) {
    if (type == GGML_TYPE_Q4_K) return GGML_TYPE_Q5_0;
    if (type == GGML_TYPE_Q5_K) return GGML_TYPE_Q5_1;
    return type == GGML_TYPE_Q6_K ? GGML_TYPE_Q8_0 : GGML_TYPE_F16;
}

}  // namespace

const Quantization& Quantization::named(std::string_view name) {
    if (name.empty()) return kQuantizations.front();
    std::string names;
    for (const Quantization& quantization : kQuantizations) {
        if (quantization.name == to_upper(name)) return quantization;
        append(names, ", ", quantization.name);
    }
    throw Error(ErrorKind::unsupported,
                fmt::format("safetensors cannot be imported as {}: choose one of {}", name, names));
}

ggml_type Quantization::type_for(const MatrixRole& role, uint64_t columns) const {
    ggml_type chosen = preferred_type(*this, role);
    while (columns % static_cast<uint64_t>(ggml_blck_size(chosen)) != 0) chosen = fallback(chosen);
    return chosen;
}

}  // namespace reprise::hub
