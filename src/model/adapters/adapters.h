#pragma once

#include <cstddef>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "base/key.h"

// What may be laid over a model's weights: LoRA adapters, which requests choose, and a control vector.
namespace reprise::model {

/// No use is known for scales beyond this, and they make state that is not finite.
inline constexpr float kLargestScale = 1000;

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
    float scale = 1;  ///< The one that it was named with.
    Key digest{};     ///< Of the file.

    /// What its maker says it is for, and wants prompts to start with. Most have neither.
    std::string task_name;
    std::string prompt_prefix;
};

}  // namespace reprise::model
