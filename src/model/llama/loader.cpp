#include "model/llama/loader.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <ggml-cpp.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <ranges>
#include <span>
#include <utility>

#include "base/error.h"
#include "model/llama/api_changes.h"
#include "model/llama/backend.h"
#include "model/llama/corrections.h"
#include "model/llama/known_architectures.h"

namespace reprise::model {
namespace {

llama_model_kv_override to_llama_override(const std::string& key, const Overrides::mapped_type& value) {
    llama_model_kv_override result{};
    key.copy(result.key, kMaxOverrideBytes);
    if (const auto* integer = std::get_if<int64_t>(&value)) {
        result.tag = LLAMA_KV_OVERRIDE_TYPE_INT;
        result.val_i64 = *integer;
    } else if (const auto* real = std::get_if<double>(&value)) {
        result.tag = LLAMA_KV_OVERRIDE_TYPE_FLOAT;
        result.val_f64 = *real;
    } else if (const auto* truth = std::get_if<bool>(&value)) {
        result.tag = LLAMA_KV_OVERRIDE_TYPE_BOOL;
        result.val_bool = *truth;
    } else {
        result.tag = LLAMA_KV_OVERRIDE_TYPE_STR;
        result.val_str[std::get<std::string>(value).copy(result.val_str, kMaxOverrideBytes)] = '\0';
    }
    return result;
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

/// llama.cpp's parameters for loading a model, and the lists that they point to.
class ModelParameters {
public:
    /// `loading` must outlive this. Throws an Error for a buffer that does not exist.
    ModelParameters(const LoadOptions& loading, const Offload& offload);
    ModelParameters(const ModelParameters&) = delete;
    ModelParameters& operator=(const ModelParameters&) = delete;

    [[nodiscard]] const llama_model_params& get() const { return parameters_; }

private:
    void spread(const TensorSplit& spread, const LayerSplit& split);

    std::vector<ggml_backend_dev_t> devices_;
    std::vector<llama_model_kv_override> overrides_;
    TensorSplit::Exception cpu_experts_;
    std::vector<llama_model_tensor_buft_override> exceptions_;
    std::vector<float> shares_;
    llama_model_params parameters_ = llama_model_default_params();
};

ModelParameters::ModelParameters(const LoadOptions& loading, const Offload& offload)
    : devices_(std::from_range, offload.gpus | std::views::transform(&Gpu::handle)) {
    const bool is_on_device = !devices_.empty();
    if (is_on_device) spread(loading.spread, offload.split);
    devices_.push_back(nullptr);
    parameters_.devices = devices_.data();
    parameters_.n_gpu_layers = static_cast<int32_t>(offload.split.layers);

    for (const auto& [key, value] : loading.overrides) overrides_.push_back(to_llama_override(key, value));
    overrides_.emplace_back();
    parameters_.kv_overrides = overrides_.data();

    // Experts that stay on the CPU are packed out of the mapping. Unmapped, they would be in memory twice.
    const bool uses_llama_kernels = (is_on_device && exceptions_.empty()) || loading.uses_llama_kernels;
    set_load_mode(parameters_, {.maps = loading.maps || !uses_llama_kernels,
                                .reads_directly = loading.reads_directly && uses_llama_kernels,
                                .locks = loading.locks});
    parameters_.use_extra_bufts = loading.repacks && loading.uses_llama_kernels;
    set_loads_mtp_head(parameters_, loading.loads_mtp_head);
    parameters_.check_tensors = loading.checks_tensors;
    parameters_.no_alloc = loading.is_dry;
    if (loading.is_dry) set_load_mode(parameters_, {.maps = false});
}

void ModelParameters::spread(const TensorSplit& spread, const LayerSplit& split) {
    constexpr std::array kSplits{LLAMA_SPLIT_MODE_NONE, LLAMA_SPLIT_MODE_LAYER, LLAMA_SPLIT_MODE_ROW,
                                 LLAMA_SPLIT_MODE_TENSOR};
    if (spread.split) parameters_.split_mode = kSplits.at(std::to_underlying(*spread.split));
    parameters_.main_gpu = devices_.size() > 1 ? spread.main_gpu.value_or(0) : 0;
    parameters_.no_host = !spread.uses_host_buffers;

    shares_ = split.shares;
    shares_.resize(llama_max_devices());
    parameters_.tensor_split = shares_.data();

    for (const auto& [pattern, buffer] : spread.exceptions)
        exceptions_.push_back({.pattern = pattern.c_str(), .buft = buffer_named(buffer, devices_)});
    if (split.cpu_experts > 0) {
        cpu_experts_ = TensorSplit::Exception::cpu_experts(
            fmt::to_string(fmt::join(std::views::iota(0UZ, split.cpu_experts), "|")));
        exceptions_.push_back(
            {.pattern = cpu_experts_.pattern.c_str(), .buft = ggml_backend_cpu_buffer_type()});
    }
    if (exceptions_.empty()) return;  // Even an empty list turns pipelining across GPUs off.
    exceptions_.emplace_back();
    parameters_.tensor_buft_overrides = exceptions_.data();
}

/// Empty if the file is too damaged to tell.
std::string read_architecture(const std::filesystem::path& path) {
    const gguf_context_ptr file(gguf_init_from_file(path.c_str(), {.no_alloc = true, .ctx = nullptr}));
    const int64_t key = file ? gguf_find_key(file.get(), "general.architecture") : -1;
    if (key < 0 || gguf_get_kv_type(file.get(), key) != GGUF_TYPE_STRING) return {};
    return gguf_get_val_str(file.get(), key);
}

/// Says what llama.cpp's `reason` for refusing a model means to the user.
Error load_error(const PinnedFile& file, const std::string& reason, const LoadOptions& options) {
    const std::string path = file.path().string();
    const LoadFailure failure = classify_load_error(reason);
    if (failure == LoadFailure::invalid_tensor_data)
        return {ErrorKind::invalid,
                fmt::format("the model {} is damaged: download it again ({})", path, reason)};
    if (failure == LoadFailure::out_of_memory) {
        return {ErrorKind::unavailable, fmt::format("cannot hold the weights of {}: {}", path, reason)};
    }
    const std::string architecture = read_architecture(file.alias());
    if (architecture == "clip") {
        return {ErrorKind::unsupported,
                fmt::format("{} is a projector, of the architecture \"clip\": give it to --mmproj, and its "
                            "model to --model",
                            path)};
    }
    if (!architecture.empty() && !knows_architecture(architecture))
        return unknown_architecture(path, architecture);
    if (!options.overrides.empty())
        return {ErrorKind::invalid,
                fmt::format("cannot load the model {} ({}): check --override-kv", path, reason)};
    if (failure == LoadFailure::truncated) {
        return {
            ErrorKind::invalid,
            fmt::format("cannot load the model {}: the file is cut short or damaged; download it again ({})",
                        path, reason)};
    }
    return {
        ErrorKind::unsupported,
        fmt::format("cannot load the model {}{}: it is damaged, or needs a newer llama.cpp, which "
                    "REPRISE_LLAMA_PREFIX can name ({})",
                    path, architecture.empty() ? "" : fmt::format(", of the architecture {:?}", architecture),
                    reason)};
}

/// llama.cpp maps the files, and reports progress before it reads any tensor from them.
llama_model* load_guarded(std::span<PinnedFile* const> files, llama_model_params parameters,
                          MappingGuard* mapping) {
    std::vector<const char*> names;
    names.reserve(files.size());
    for (const PinnedFile* file : files) names.push_back(file->alias().c_str());
    MappingGuard* pending = mapping;
    parameters.progress_callback_user_data = static_cast<void*>(&pending);
    parameters.progress_callback = [](float /*progress*/, void* data) {
        if (MappingGuard* guard = std::exchange(*static_cast<MappingGuard**>(data), nullptr))
            guard->find_mappings();
        return true;
    };
    return llama_model_load_from_splits(names.data(), names.size(), parameters);
}

}  // namespace

llama_model* load_llama_model(std::span<PinnedFile* const> files, const LoadOptions& options,
                              const Offload& offload, MappingGuard* mapping) {
    const ModelParameters parameters(options, offload);
    take_llama_error();
    if (llama_model* model = load_guarded(files, parameters.get(), mapping)) return model;

    std::string reason = take_llama_error();
    // Only now, as reading the metadata once more would delay every launch. The user's overrides win.
    LoadOptions corrected = options;
    corrected.overrides.merge(load_corrections(files.front()->alias()));
    if (corrected.overrides.size() > options.overrides.size()) {
        const ModelParameters second(corrected, offload);
        if (llama_model* model = load_guarded(files, second.get(), mapping)) return model;
        reason = take_llama_error();
    }
    // Last shard first, as /proc/self/fd/1 is a prefix of /proc/self/fd/10.
    for (const PinnedFile* file : files | std::views::reverse) reason = file->unalias(std::move(reason));
    throw load_error(*files.front(), reason, options);
}

size_t count_offloadable_layers(const llama_model* model) {
    return static_cast<size_t>(count_all_layers(model)) + 1;
}

}  // namespace reprise::model
