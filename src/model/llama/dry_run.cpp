#include "model/llama/dry_run.h"

#include <fmt/format.h>
#include <ggml-cpp.h>
#include <llama-cpp.h>

#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <ranges>
#include <utility>

#include "base/error.h"
#include "model/llama/assumptions.h"
#include "model/llama/backend.h"
#include "model/llama/loader.h"
#include "model/model.h"

// libllama exports this call, but declares it in a header that is not installed.
// NOLINTNEXTLINE(readability-identifier-naming, misc-use-internal-linkage)
struct llama_memory_breakdown_data {
    size_t model;
    size_t context;
    size_t compute;
};
std::map<ggml_backend_buffer_type_t, llama_memory_breakdown_data> llama_get_memory_breakdown(
    const llama_context* context);

namespace reprise::model {
namespace {

LoadOptions dry_options(const Model& model) {
    LoadOptions options = model.loading();
    options.is_dry = true;
    // Building the vocabulary would take most of the time, and only its size matters.
    options.overrides["tokenizer.ggml.model"] = std::string("no_vocab");
    options.overrides[model.architecture() + ".vocab_size"] = static_cast<int64_t>(model.vocabulary().size());
    return options;
}

void charge(DeviceBytes& use, const Offload& offload, ggml_backend_buffer_type_t buffer, size_t bytes) {
    ggml_backend_dev_t device = ggml_backend_buft_get_device(buffer);
    if (ggml_backend_buft_is_host(buffer) || device == nullptr ||
        ggml_backend_dev_type(device) == GGML_BACKEND_DEVICE_TYPE_CPU) {
        use[nullptr] += bytes;
    } else if (std::ranges::contains(offload.gpus, device, &Gpu::handle) &&
               buffer == ggml_backend_dev_buffer_type(device)) {
        use[device] += bytes;
    } else {  // --split-mode row has buffers that span the GPUs.
        const double total = std::reduce(offload.split.shares.begin(), offload.split.shares.end(), 0.0);
        for (const auto& [gpu, share] : std::views::zip(offload.gpus, offload.split.shares))
            use[gpu.handle] += static_cast<uint64_t>(static_cast<double>(bytes) * share / total);
    }
}

/// The values of one cell's keys in one layer. A hybrid's first layer may have no heads to count.
int64_t key_width(const Model& model) {
    const int64_t width = llama_model_n_embd(model.handle());
    const int64_t heads = llama_model_n_head(model.handle());
    const int64_t kv_heads = llama_model_n_head_kv(model.handle());
    if (heads == 0 || kv_heads == 0) return width;
    const std::string length = model.metadata(model.architecture() + ".attention.key_length").value_or("0");
    const int64_t stated = std::strtoll(length.c_str(), nullptr, 10);
    return kv_heads * (stated > 0 ? stated : width / heads);
}

}  // namespace

DryRun::DryRun(const Model& model, Offload offload)
    : offload_(std::move(offload)),
      model_(load_llama_model(model.files(), dry_options(model), offload_, nullptr), llama_model_free) {}

DryRun::Measurement DryRun::measure(const llama_context_params& parameters) const {
    take_llama_error();
    const llama_context_ptr context(llama_init_from_model(model_.get(), parameters));
    if (!context) {
        throw Error(
            ErrorKind::invalid,
            fmt::format("cannot set the model up: {}; check -c, -np, -ctk and -ctv", take_llama_error()));
    }
    Measurement measured;
    for (const auto& [buffer, bytes] : llama_get_memory_breakdown(context.get())) {
        charge(measured.weights, offload_, buffer, bytes.model);
        charge(measured.context, offload_, buffer, bytes.context + bytes.compute);
    }
    return measured;
}

size_t limit_kv_cells(const Model& model, const Gpu& gpu, size_t cells) {
    const auto holds = [&](size_t count) {
        const ggml_context_ptr context(ggml_init({.mem_size = ggml_tensor_overhead(), .no_alloc = true}));
        const ggml_tensor* keys =
            ggml_new_tensor_2d(context.get(), GGML_TYPE_F16, key_width(model), static_cast<int64_t>(count));
        return ggml_backend_dev_supports_op(gpu.handle, keys);
    };
    if (llama_model_is_recurrent(model.handle()) || holds(cells) || !holds(kCellPadding)) return cells;
    const auto steps = std::views::iota(1UZ, cells / kCellPadding + 1);
    const auto too_many =
        std::ranges::partition_point(steps, [&](size_t step) { return holds(step * kCellPadding); });
    return static_cast<size_t>(too_many - steps.begin()) * kCellPadding;
}

}  // namespace reprise::model
