#include "model/placement.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <ggml-backend.h>

#include <algorithm>
#include <ranges>
#include <set>
#include <utility>

#include "base/error.h"
#include "base/log.h"
#include "base/os/machine.h"
#include "model/llama/backend.h"

namespace reprise::model {
namespace {

using Gpus = std::vector<Gpu>;

Gpu describe_gpu(ggml_backend_dev_t device) {
    size_t free = 0;
    size_t total = 0;
    ggml_backend_dev_memory(device, &free, &total);
    // Some back ends report nothing. A failed allocation then shows the limit.
    if (total == 0) free = total = memory_bytes();
    return {.handle = device,
            .name = ggml_backend_dev_name(device),
            .description = ggml_backend_dev_description(device),
            .is_integrated = ggml_backend_dev_type(device) == GGML_BACKEND_DEVICE_TYPE_IGPU,
            .free_bytes = std::min(free, total),
            .total_bytes = total};
}

Gpus by_name(const std::vector<std::string>& names, const Gpus& gpus) {
    Gpus chosen;
    for (const std::string& name : names) {
        const auto found = std::ranges::find(gpus, name, &Gpu::name);
        if (found == gpus.end()) {
            std::string list;
            for (const Gpu& gpu : gpus) list += fmt::format("{} ({}), ", gpu.name, gpu.description);
            throw Error(
                ErrorKind::invalid,
                fmt::format("there is no device \"{}\"; --device takes: {}none (the CPU)", name, list));
        }
        if (!std::ranges::contains(chosen, name, &Gpu::name)) chosen.push_back(*found);
    }
    return chosen;
}

/// Two back ends, such as CUDA and Vulkan, may offer the same card. ggml lists the more specific one first.
Gpus without_duplicates(const Gpus& gpus) {
    Gpus distinct;
    std::set<std::string> ids;
    for (const Gpu& gpu : gpus) {
        ggml_backend_dev_props properties{};
        ggml_backend_dev_get_props(gpu.handle, &properties);
        if (properties.device_id == nullptr || ids.emplace(properties.device_id).second)
            distinct.push_back(gpu);
    }
    return distinct;
}

Gpus suitable_gpus(Gpus gpus, bool is_asked_for) {
    if (!is_asked_for || !std::ranges::all_of(gpus, &Gpu::is_integrated))
        std::erase_if(gpus, std::mem_fn(&Gpu::is_integrated));
    return without_duplicates(gpus);
}

}  // namespace

Gpus list_gpus() {
    init_llama();
    Gpus gpus;
    for (const auto type : {GGML_BACKEND_DEVICE_TYPE_GPU, GGML_BACKEND_DEVICE_TYPE_IGPU}) {
        for (size_t i = 0; i < ggml_backend_dev_count(); ++i) {
            ggml_backend_dev_t device = ggml_backend_dev_get(i);
            if (ggml_backend_dev_type(device) == type) gpus.push_back(describe_gpu(device));
        }
    }
    return gpus;
}

Gpus choose_gpus(const Placement& placement, const TensorSplit& spread) {
    if (placement.devices == std::vector<std::string>{"none"}) return {};
    // Even asking a GPU for its memory can take some of it.
    if (!placement.devices && (placement.gpu_layers == 0 || (!placement.allows_gpu && !placement.gpu_layers)))
        return {};
    const Gpus gpus = placement.devices
                          ? by_name(*placement.devices, list_gpus())
                          : suitable_gpus(list_gpus(), placement.is_asked_for() || spread.is_asked_for());
    if (placement.gpu_layers == 0) return {};
    if (!placement.allows_gpu || gpus.empty()) {
        if (placement.is_asked_for()) {
            log::warning("{} has no effect, as {}", placement.devices ? "--device" : "--n-gpu-layers",
                         placement.allows_gpu ? "no GPU was found" : "--kernels exact runs on the CPU");
        }
        return {};
    }
    const auto main = static_cast<size_t>(spread.main_gpu.value_or(0));
    if (main >= gpus.size()) {
        throw Error(ErrorKind::invalid,
                    fmt::format("--main-gpu must be less than {}, the number of GPUs in use", gpus.size()));
    }
    return spread.split == TensorSplit::Split::none ? Gpus{gpus[main]} : gpus;
}

std::string describe_devices() {
    std::string lines = "Available devices:\n";
    for (const Gpu& gpu : list_gpus()) {
        lines += fmt::format("  {}: {} ({} MiB, {} MiB free)\n", gpu.name, gpu.description,
                             gpu.total_bytes / kMiB, gpu.free_bytes / kMiB);
    }
    return lines;
}

Offload::Offload(std::span<const Gpu> candidates, const LayerSplit& layers, const TensorSplit& spread) {
    if (layers.layers == 0) return;
    split = {.layers = layers.layers, .cpu_experts = layers.cpu_experts};
    for (const auto& [gpu, share] : std::views::zip(candidates, layers.shares)) {
        const bool is_named = spread.main_gpu || std::ranges::contains(spread.exceptions, gpu.name,
                                                                       &TensorSplit::Exception::buffer);
        if (share == 0 && !is_named) continue;
        gpus.push_back(gpu);
        split.shares.push_back(share);
    }
}

std::string Offload::identity() const {
    // The layers are not in it, as "all" and their number are the same. See Model::placement().
    std::string text = fmt::format("cpu-experts={}", split.cpu_experts);
    if (gpus.size() > 1) text += fmt::format(" layers={}", split.shares);
    for (const Gpu& gpu : gpus) text += fmt::format(" {} by {}", gpu.description, backend_build(gpu.handle));
    return text;
}

}  // namespace reprise::model
