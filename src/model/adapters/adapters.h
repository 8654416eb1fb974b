#pragma once

#include <cstddef>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "base/key.h"

// LoRA adapters, which each request may choose, and control vectors, which apply to all.
namespace reprise::model {

/// Larger scales have no known use, and produce non-finite state.
inline constexpr float kMaxAdapterScale = 1000;

/// A larger set of LoRA adapters is merged into one adapter before it is applied: see llama/lora_merge.h.
inline constexpr size_t kMaxUnmergedAdapters = 2;

/// Goes into the identity of state that was computed with `count` adapters, as merging changes the rounding.
constexpr std::string_view adapter_merge_identity(size_t count) {
    return count > kMaxUnmergedAdapters ? " merged-adapters" : "";
}

struct ScaledFile {
    std::filesystem::path path;
    float scale = 1;
};

struct AdapterOptions {
    std::vector<ScaledFile> loras;
    std::vector<ScaledFile> control_vectors;  ///< They are added up.

    /// The layers that control vectors steer, both included. Zero is no bound.
    size_t first_layer = 0;
    size_t last_layer = 0;
};

/// A LoRA adapter that an engine has loaded.
struct Adapter {
    std::filesystem::path path;
    float scale = 1;  ///< As given on the command line.
    Key digest{};     ///< Of the file.

    /// Optional metadata: the task that it is for, and how prompts should start.
    std::string task_name;
    std::string prompt_prefix;
};

}  // namespace reprise::model
