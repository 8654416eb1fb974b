#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

struct ggml_backend_device;

namespace reprise::model {

/// The user's choice of devices.
struct Placement {
    bool allows_gpu = false;

    /// -dev. If absent, all suitable GPUs; "none" alone means the CPU.
    std::optional<std::vector<std::string>> devices;

    /// -ngl. Less than zero means all.
    std::optional<int32_t> gpu_layers;

    /// Whether the user gave a tensor split, and so wants GPUs even if none holds the whole model.
    bool has_tensor_split = false;
};

/// Chooses the devices for a model of `model_bytes`; an empty result means the CPU. Unless the user asks for
/// a GPU, only a discrete one that holds the whole model is worth the loss of bit-exact results.
/// Throws Error for a device that does not exist.
std::vector<ggml_backend_device*> choose_devices(const Placement& placement, uint64_t model_bytes);

/// A line for each GPU, with its name for --device and its memory.
std::string describe_devices();

}  // namespace reprise::model
