#include "model/llama/loader.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <span>
#include <utility>

#include "base/error.h"

namespace reprise::model {
namespace {

llama_model_kv_override to_library(const std::string& key, const Overrides::mapped_type& value) {
    llama_model_kv_override made{};
    key.copy(made.key, kLongestOverride);
    if (const auto* integer = std::get_if<int64_t>(&value)) {
        made.tag = LLAMA_KV_OVERRIDE_TYPE_INT;
        made.val_i64 = *integer;
    } else if (const auto* real = std::get_if<double>(&value)) {
        made.tag = LLAMA_KV_OVERRIDE_TYPE_FLOAT;
        made.val_f64 = *real;
    } else if (const auto* truth = std::get_if<bool>(&value)) {
        made.tag = LLAMA_KV_OVERRIDE_TYPE_BOOL;
        made.val_bool = *truth;
    } else {
        made.tag = LLAMA_KV_OVERRIDE_TYPE_STR;
        made.val_str[std::get<std::string>(value).copy(made.val_str, kLongestOverride)] = '\0';
    }
    return made;
}

ggml_backend_buffer_type_t buffer_named(const std::string& name, std::span<const ggml_backend_dev_t> gpus) {
    if (name == "CPU") return ggml_backend_cpu_buffer_type();
    std::string known = "CPU";
    for (ggml_backend_dev_t gpu : gpus) {
        ggml_backend_buffer_type_t buffer = ggml_backend_dev_buffer_type(gpu);
        if (name == ggml_backend_buft_name(buffer)) return buffer;
        known += fmt::format(", {}", ggml_backend_buft_name(buffer));
    }
    throw Error(ErrorKind::invalid,
                fmt::format("there is no buffer {:?} in use; --override-tensor takes: {}", name, known));
}

}  // namespace

ModelParameters::ModelParameters(const LoadOptions& loading, std::vector<ggml_backend_dev_t> devices,
                                 int32_t gpu_layers)
    : devices_(std::move(devices)) {
    const bool is_on_device = !devices_.empty();
    if (is_on_device) spread(loading.spread);
    devices_.push_back(nullptr);
    parameters_.devices = devices_.data();
    parameters_.n_gpu_layers = gpu_layers;

    for (const auto& [key, value] : loading.overrides) overrides_.push_back(to_library(key, value));
    overrides_.emplace_back();
    parameters_.kv_overrides = overrides_.data();

    const bool uses_llama_kernels = is_on_device || loading.uses_llama_kernels;
    parameters_.use_mmap = loading.maps || !uses_llama_kernels;
    parameters_.use_direct_io = loading.reads_directly && uses_llama_kernels;
    parameters_.use_extra_bufts = loading.repacks && uses_llama_kernels;
    parameters_.use_mlock = loading.locks;
    parameters_.check_tensors = loading.checks_tensors;
}

void ModelParameters::spread(const TensorSplit& spread) {
    if (std::cmp_greater_equal(spread.main_gpu.value_or(0), devices_.size())) {
        throw Error(
            ErrorKind::invalid,
            fmt::format("--main-gpu must be less than {}, the number of GPUs in use", devices_.size()));
    }
    constexpr std::array kSplits{LLAMA_SPLIT_MODE_NONE, LLAMA_SPLIT_MODE_LAYER, LLAMA_SPLIT_MODE_ROW,
                                 LLAMA_SPLIT_MODE_TENSOR};
    if (spread.split) parameters_.split_mode = kSplits.at(std::to_underlying(*spread.split));
    parameters_.main_gpu = spread.main_gpu.value_or(0);
    parameters_.no_host = !spread.uses_host_buffers;

    shares_ = spread.shares;
    shares_.resize(llama_max_devices());
    parameters_.tensor_split = shares_.data();

    if (spread.exceptions.empty()) return;  // Even an empty list turns pipelining across GPUs off.
    for (const auto& [pattern, buffer] : spread.exceptions)
        exceptions_.push_back({.pattern = pattern.c_str(), .buft = buffer_named(buffer, devices_)});
    exceptions_.emplace_back();
    parameters_.tensor_buft_overrides = exceptions_.data();
}

}  // namespace reprise::model
