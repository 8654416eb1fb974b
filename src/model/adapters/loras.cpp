#include "model/adapters/loras.h"

#include <fmt/format.h>
#include <ggml-cpp.h>

#include <algorithm>
#include <mutex>

#include "base/error.h"
#include "base/os/pinned_file.h"
#include "model/llama/backend.h"

namespace reprise::model {
namespace {

/// Turns llama.cpp's error message into advice for the user.
std::string diagnosis(const Model& model, std::string_view reason) {
    const LoadFailure failure = classify_load_error(reason);
    if (failure == LoadFailure::wrong_base_model) {
        return fmt::format(
            "was made for another model than this {} one: load the model that it was trained on",
            model.architecture());
    }
    if (failure == LoadFailure::not_an_adapter)
        return "is no adapter: give a model with -m, and a control vector with --control-vector";
    return "is damaged or not in GGUF: convert it with llama.cpp's convert_lora_to_gguf.py";
}

/// llama.cpp does not notice when a file ends before its tensors do.
void require_complete(const PinnedFile& lora) {
    const gguf_context_ptr file(
        gguf_init_from_file(lora.alias().c_str(), {.no_alloc = true, .ctx = nullptr}));
    const int64_t last = file ? gguf_get_n_tensors(file.get()) - 1 : -1;
    if (last < 0) return;
    const size_t end = gguf_get_data_offset(file.get()) + gguf_get_tensor_offset(file.get(), last) +
                       gguf_get_tensor_size(file.get(), last);
    if (end <= lora.file().stamp().bytes) return;
    throw Error(ErrorKind::invalid, fmt::format("the LoRA file {} is cut short or damaged: download it again",
                                                lora.path().string()));
}

llama_adapter_lora_ptr load(const Model& model, const PinnedFile& lora) {
    take_llama_error();
    llama_adapter_lora_ptr adapter(llama_adapter_lora_init(model.handle(), lora.alias().c_str()));
    if (!adapter) {
        const std::string reason = lora.unalias(take_llama_error());
        throw Error(ErrorKind::invalid, fmt::format("the LoRA file {} {} ({})", lora.path().string(),
                                                    diagnosis(model, reason), reason));
    }
    if (llama_adapter_get_alora_n_invocation_tokens(adapter.get()) > 0) {
        throw Error(ErrorKind::invalid,
                    fmt::format("{} is an activated LoRA, which starts in mid-prompt: only "
                                "plain LoRA adapters can be loaded",
                                lora.path().string()));
    }
    return adapter;
}

std::string metadata(const llama_adapter_lora* adapter, const char* key) {
    std::string value(static_cast<size_t>(std::max(llama_adapter_meta_val_str(adapter, key, nullptr, 0), 0)),
                      '\0');
    llama_adapter_meta_val_str(adapter, key, value.data(), value.size() + 1);
    return value;
}

}  // namespace

Loras::Loras(const Model& model, std::span<const ScaledFile> files) : model_(model) {
    for (const auto& [path, scale] : files) {
        PinnedFile& lora = model.pin(path);
        const Key digest = lora.digest();
        require_complete(lora);
        if (!loaded_.contains(digest)) loaded_.emplace(digest, Loaded{.handle = load(model, lora)});
        const llama_adapter_lora* handle = loaded_.at(digest).handle.get();
        adapters_.push_back({.path = path,
                             .scale = scale,
                             .digest = digest,
                             .task_name = metadata(handle, "adapter.lora.task_name"),
                             .prompt_prefix = metadata(handle, "adapter.lora.prompt_prefix")});
    }
    if (loaded_.size() <= kMaxUnmergedAdapters) return;

    // Read now, because a file may have changed by the time that a request needs a merge.
    for (const Adapter& adapter : adapters_)
        loaded_.at(adapter.digest).weights = read_lora_weights(model.pin(adapter.path));
}

void Loras::apply(const AdapterSet& set, llama_context* context) {
    std::vector<llama_adapter_lora*> handles;
    std::vector<float> scales;
    if (set.size() > kMaxUnmergedAdapters) {
        handles.push_back(merged_handle(set));
        scales.push_back(1);
    } else {
        for (const auto& [digest, scale] : set) {
            handles.push_back(loaded_.at(digest).handle.get());
            scales.push_back(scale);
        }
    }
    llama_set_adapters_lora(context, handles.data(), handles.size(), scales.data());
}

llama_adapter_lora* Loras::merged_handle(const AdapterSet& set) {
    // At least two, so that the adapter that the context still uses is never the one evicted.
    constexpr size_t kMaxMergedSets = 4;

    if (const auto found = std::ranges::find(merged_, set, &Merged::set); found != merged_.end()) {
        merged_.splice(merged_.begin(), merged_, found);
        return found->handle.get();
    }

    std::vector<ScaledLora> members;
    members.reserve(set.size());
    for (const auto& [digest, scale] : set) members.emplace_back(&loaded_.at(digest).weights, scale);

    const std::scoped_lock lock(model_.adapter_mutex());
    if (merged_.size() == kMaxMergedSets) merged_.pop_back();
    return merged_.emplace_front(set, merge_loras(model_, members)).handle.get();
}

}  // namespace reprise::model
