#include "model/placement.h"

#include <fmt/format.h>
#include <ggml-backend.h>

#include <algorithm>

#include "base/error.h"
#include "base/log.h"
#include "base/os/machine.h"
#include "model/llama/backend.h"

namespace reprise::model {
namespace {

using Devices = std::vector<ggml_backend_dev_t>;

/// Left free on a GPU for the KV cache and the graph.
constexpr uint64_t kHeadroom = 1024 * kMiB;

Devices devices_of_type(enum ggml_backend_dev_type type) {
    Devices found;
    for (size_t i = 0; i < ggml_backend_dev_count(); ++i) {
        if (ggml_backend_dev_type(ggml_backend_dev_get(i)) == type) found.push_back(ggml_backend_dev_get(i));
    }
    return found;
}

Devices by_name(const std::vector<std::string>& names, const Devices& gpus) {
    Devices chosen;
    for (const std::string& name : names) {
        const auto found = std::ranges::find(gpus, name, ggml_backend_dev_name);
        if (found == gpus.end()) {
            std::string list;
            for (ggml_backend_dev_t gpu : gpus)
                list +=
                    fmt::format("{} ({}), ", ggml_backend_dev_name(gpu), ggml_backend_dev_description(gpu));
            throw Error(
                ErrorKind::invalid,
                fmt::format("there is no device \"{}\"; --device takes: {}none (the CPU)", name, list));
        }
        chosen.push_back(*found);
    }
    return chosen;
}

}  // namespace

Devices choose_devices(const Placement& placement, uint64_t model_bytes) {
    if (placement.devices == std::vector<std::string>{"none"}) return {};
    const Devices discrete = devices_of_type(GGML_BACKEND_DEVICE_TYPE_GPU);
    Devices gpus = discrete;
    gpus.append_range(devices_of_type(GGML_BACKEND_DEVICE_TYPE_IGPU));
    if (placement.devices) gpus = by_name(*placement.devices, gpus);
    if (placement.gpu_layers == 0) return {};

    if (placement.devices || placement.gpu_layers) {
        if (!placement.allows_gpu || gpus.empty()) {
            log::warning("{} has no effect, as {}", placement.devices ? "--device" : "--n-gpu-layers",
                         placement.allows_gpu ? "no GPU was found" : "--kernels exact runs on the CPU");
            return {};
        }
        return placement.devices || discrete.empty() ? gpus : discrete;
    }
    if (!placement.allows_gpu) return {};
    if (placement.has_tensor_split) return devices_of_type(GGML_BACKEND_DEVICE_TYPE_GPU);
    for (ggml_backend_dev_t gpu : discrete) {
        size_t free = 0;
        size_t total = 0;
        ggml_backend_dev_memory(gpu, &free, &total);
        if (free >= model_bytes + kHeadroom) return {gpu};
    }
    return {};
}

std::string describe_devices() {
    init_llama();
    std::string lines = "Available devices:\n";
    for (const auto type : {GGML_BACKEND_DEVICE_TYPE_GPU, GGML_BACKEND_DEVICE_TYPE_IGPU}) {
        for (ggml_backend_dev_t gpu : devices_of_type(type)) {
            size_t free = 0;
            size_t total = 0;
            ggml_backend_dev_memory(gpu, &free, &total);
            lines += fmt::format("  {}: {} ({} MiB, {} MiB free)\n", ggml_backend_dev_name(gpu),
                                 ggml_backend_dev_description(gpu), total / kMiB, free / kMiB);
        }
    }
    return lines;
}

}  // namespace reprise::model
