#include "app/devices/memory_meter.h"

#include <algorithm>

#include "base/error.h"
#include "engine/memory_use.h"
#include "model/llama/backend.h"

namespace reprise::app {
namespace {

model::LoadOptions as_dry(model::LoadOptions loading) {
    loading.is_dry = true;
    return loading;
}

}  // namespace

bool allocates_context_on_cpu(const engine::EngineOptions& options) {
    if (options.kernels) return options.kernels == engine::Kernels::llama;
    return !has_exact_kernels(options.key_type) || !has_exact_kernels(options.value_type);
}

MemoryMeter::MemoryMeter(const std::filesystem::path& path, model::LoadOptions loading,
                         std::shared_ptr<PinnedFiles> pinned, std::vector<model::Gpu> gpus,
                         engine::EngineOptions options, bool embeds)
    : model_(path, {}, as_dry(std::move(loading)), std::move(pinned)),
      gpus_(std::move(gpus)),
      options_(std::move(options)),
      embeds_(embeds) {}

model::DeviceBytes MemoryMeter::measure(const model::Fit& fit) {
    if (fit.split.layers == 0 && !allocates_context_on_cpu(options_)) return {};
    const auto known = std::ranges::find(measured_, fit, &decltype(measured_)::value_type::first);
    return known != measured_.end() ? known->second : measured_.emplace_back(fit, run(fit)).second;
}

model::DeviceBytes MemoryMeter::run(const model::Fit& fit) {
    const model::Offload offload(gpus_, fit.split, model_.loading().spread);
    options_.context = fit.context;
    model::take_allocation_failure();
    try {
        if (!dry_run_ || split_ != fit.split) dry_run_.emplace(model_, offload);
        split_ = fit.split;
        return engine::measure_memory(model_, *dry_run_, options_, embeds_);
    } catch (const Error&) {
        if (offload.gpus.empty() || !model::take_allocation_failure()) throw;
        // There was no room even for what a dry run allocates.
        model::DeviceBytes too_much;
        for (const model::Gpu& gpu : offload.gpus) too_much[gpu.handle] = 2 * gpu.total_bytes;
        return too_much;
    }
}

}  // namespace reprise::app
