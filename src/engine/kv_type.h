#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <utility>

namespace reprise::engine {

/// How keys or values are kept.
enum class KvType : uint8_t { f16, q8_0, q4_0, f32, bf16, q4_1, iq4_nl, q5_0, q5_1 };

inline constexpr auto kKvTypeNames =
    std::to_array<std::string_view>({"f16", "q8_0", "q4_0", "f32", "bf16", "q4_1", "iq4_nl", "q5_0", "q5_1"});

constexpr std::string_view name(KvType type) {
    return kKvTypeNames.at(std::to_underlying(type));
}

/// Whether our attention kernels read it. llama.cpp's read all.
constexpr bool has_exact_kernels(KvType type) {
    return type <= KvType::q4_0;
}

}  // namespace reprise::engine
