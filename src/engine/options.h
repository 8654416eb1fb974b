#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <utility>

#include "model/adapters/adapters.h"
#include "model/rope.h"

namespace reprise::engine {

/// The data type of the KV cache.
enum class KvType : uint8_t { f16, q8_0, q4_0, f32, bf16, q4_1, iq4_nl, q5_0, q5_1 };

inline constexpr auto kKvTypeNames =
    std::to_array<std::string_view>({"f16", "q8_0", "q4_0", "f32", "bf16", "q4_1", "iq4_nl", "q5_0", "q5_1"});

constexpr std::string_view name(KvType type) {
    return kKvTypeNames.at(std::to_underlying(type));
}

/// Whether our attention kernels support it. llama.cpp's support all.
constexpr bool has_exact_kernels(KvType type) {
    return type <= KvType::q4_0;
}

enum class Kernels : uint8_t { exact, llama };

struct EngineOptions {
    /// If absent: exact, unless the model is on a GPU or the exact engine cannot run it. On the llama.cpp
    /// engine, only `llama` keeps our kernels from the CPU's share of the graph.
    std::optional<Kernels> kernels;

    size_t context = 0;  ///< Zero is the model's trained context.
    size_t threads = 0;  ///< Zero is one for each usable core.
    size_t batch = 512;
    size_t slots = 4;
    size_t max_non_causal_rows = 0;  ///< See Projector::max_non_causal_rows.
    KvType key_type = KvType::f16;
    KvType value_type = KvType::f16;
    model::AdapterOptions adapters;
    model::RopeOptions rope;

    // These matter only to the llama.cpp engine.
    std::optional<size_t> prefix_grid;  ///< See EngineTraits. If absent, it is chosen for the device.
    size_t batch_threads = 0;           ///< For prefill. Zero is as many as `threads`.
    bool offloads_kv = true;
    bool offloads_operations = true;
    std::optional<bool> flash_attention;  ///< If absent, on where the device has it.
    bool full_window_cache = false;       ///< Window layers get as many cells as the others.
    bool whole_sequence_records = false;  ///< Caches whole states, as when StateCodec cannot parse them.
};

}  // namespace reprise::engine
