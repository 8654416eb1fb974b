#include "engine/gpu_memory.h"

#include <ggml-backend.h>

#include "model/llama/backend.h"

namespace reprise::engine {

std::vector<GpuMemory> gpu_memory() {
    model::init_llama();
    std::vector<GpuMemory> gpus;
    for (size_t i = 0; i < ggml_backend_dev_count(); ++i) {
        ggml_backend_dev_t device = ggml_backend_dev_get(i);
        const auto type = ggml_backend_dev_type(device);
        if (type != GGML_BACKEND_DEVICE_TYPE_GPU && type != GGML_BACKEND_DEVICE_TYPE_IGPU) continue;
        size_t free = 0;
        size_t total = 0;
        ggml_backend_dev_memory(device, &free, &total);
        gpus.push_back({.name = ggml_backend_dev_name(device),
                        .description = ggml_backend_dev_description(device),
                        .free_bytes = free,
                        .total_bytes = total});
    }
    return gpus;
}

}  // namespace reprise::engine
