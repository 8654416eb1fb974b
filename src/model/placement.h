#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "model/load_options.h"

struct ggml_backend_device;

namespace reprise::model {

/// The user's choice of devices.
struct Placement {
    bool allows_gpu = false;

    /// -dev. If absent, all suitable GPUs; "none" alone means the CPU.
    std::optional<std::vector<std::string>> devices;

    /// -ngl. Less than zero means all.
    std::optional<int32_t> gpu_layers;

    /// Whether the user chose anything, and so wants a GPU however little of the model it holds.
    [[nodiscard]] bool is_asked_for() const { return devices || gpu_layers; }
};

/// A GPU, with the memory that it had when it was listed.
struct Gpu {
    ggml_backend_device* handle = nullptr;
    std::string name;  ///< As --device takes it.
    std::string description;
    bool is_integrated = false;
    uint64_t free_bytes = 0;
    uint64_t total_bytes = 0;
};

/// The GPUs of all back ends, the discrete ones first.
std::vector<Gpu> list_gpus();

/// The GPUs that the flags let a model use. An integrated one shares the CPU's memory and its bandwidth, so
/// it is worth the loss of exact results only if the user asks for a GPU and there is no other.
/// Warns of a flag that can have no effect, and throws Error for a device that does not exist.
std::vector<Gpu> choose_gpus(const Placement& placement, const TensorSplit& spread);

/// A line for each GPU, with its name for --device and its memory.
std::string describe_devices();

/// How a model is divided between the CPU and a list of GPUs.
struct LayerSplit {
    static constexpr size_t kAllLayers = std::numeric_limits<int32_t>::max();

    size_t layers = 0;          ///< On the GPUs. They are the last ones, and the output counts as one.
    std::vector<float> shares;  ///< Each GPU's proportion of them.
    size_t cpu_experts = 0;     ///< The first so many layers keep their experts on the CPU.

    bool operator==(const LayerSplit&) const = default;
};

/// Where a model's weights go. The default is the CPU.
struct Offload {
    Offload() = default;

    /// Leaves out the GPUs that neither `layers` nor `spread` puts anything on.
    Offload(std::span<const Gpu> candidates, const LayerSplit& layers, const TensorSplit& spread);

    std::vector<Gpu> gpus;
    LayerSplit split;

    /// All of it that can change llama.cpp's rounding, with the builds of the GPUs' back ends.
    [[nodiscard]] std::string identity() const;
};

}  // namespace reprise::model
