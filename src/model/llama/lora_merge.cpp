#include "model/llama/lora_merge.h"

#include <fmt/format.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <deque>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "executor/tensor.h"
#include "executor/weight_cache.h"
#include "model/adapters/adapters.h"
#include "model/llama/backend.h"

namespace reprise::model {

namespace {

using executor::extent;

constexpr std::string_view kFactorA = ".lora_a";
constexpr std::string_view kFactorB = ".lora_b";

/// One adapter's part of a merged tensor.
struct LoraFactor {
    const ggml_tensor* tensor;
    float scale;
};

[[noreturn]] void fail_merge(std::string_view reason) {
    throw Error(ErrorKind::internal,
                fmt::format("the LoRA adapters could not be merged ({}): apply at most {} at once", reason,
                            kMaxUnmergedAdapters));
}

/// The factors of all members by tensor name, in the members' order. B carries the whole scale.
std::map<std::string, std::vector<LoraFactor>> collect_factors(std::span<const ScaledLora> members) {
    std::map<std::string, std::vector<LoraFactor>> factors;
    for (const auto& [weights, scale] : members) {
        const ggml_context* context = weights->tensors.get();
        for (ggml_tensor* tensor = ggml_get_first_tensor(context); tensor != nullptr;
             tensor = ggml_get_next_tensor(context, tensor)) {
            const std::string name = ggml_get_name(tensor);
            const auto rank = static_cast<float>(tensor->ne[0]);
            if (name.ends_with(kFactorA)) factors[name].emplace_back(tensor, 1.0F);
            if (name.ends_with(kFactorB))
                factors[name].emplace_back(tensor,
                                           weights->alpha != 0 ? scale * weights->alpha / rank : scale);
        }
    }
    return factors;
}

/// A is [input, rank, expert] and B is [rank, output, expert]. The token embeddings' A is [rank, token].
size_t rank_dimension(std::string_view name) {
    return name.ends_with(kFactorA) && !name.ends_with("token_embd.weight.lora_a") ? 1 : 0;
}

/// Makes a tensor without data that is as large as `factors` joined along `dimension`.
ggml_tensor* new_joined_tensor(ggml_context* context, std::span<const LoraFactor> factors, size_t dimension) {
    auto shape = std::to_array(factors.front().tensor->ne);
    shape.at(dimension) = 0;
    for (const LoraFactor& factor : factors) {
        auto own = std::to_array(factor.tensor->ne);
        shape.at(dimension) += own.at(dimension);
        own.at(dimension) = shape.at(dimension);
        if (own != shape || !executor::can_decode_rows(*factor.tensor))
            fail_merge(fmt::format("{} has an unusual shape or type", ggml_get_name(factor.tensor)));
    }
    return ggml_new_tensor(context, GGML_TYPE_F32, GGML_MAX_DIMS, shape.data());
}

void fill_joined_tensor(const ggml_tensor& joined, std::span<const LoraFactor> factors, size_t dimension) {
    size_t first_rank = 0;
    for (const auto& [tensor, scale] : factors) {
        for (size_t index = 0; index < executor::row_count(*tensor); ++index) {
            const executor::RowIndex from = executor::row_index(*tensor, index);
            executor::RowIndex to = from;
            if (dimension == 1) to.i1 += first_rank;
            const std::span<float> out =
                executor::row(joined, to).subspan(dimension == 0 ? first_rank : 0, extent(*tensor, 0));
            executor::decode_row(*tensor, executor::row_data(*tensor, from), out);
            for (float& value : out) value *= scale;
        }
        first_rank += extent(*tensor, dimension);
    }
}

void write_merged_lora(const Model& model, std::span<const ScaledLora> members, const std::string& path) {
    const auto factors = collect_factors(members);
    const ggml_context_ptr context(ggml_init(
        {.mem_size = factors.size() * ggml_tensor_overhead(), .mem_buffer = nullptr, .no_alloc = true}));
    const gguf_context_ptr file(gguf_init_empty());
    gguf_set_val_str(file.get(), "general.type", "adapter");
    gguf_set_val_str(file.get(), "general.architecture", model.architecture().c_str());
    gguf_set_val_str(file.get(), "adapter.type", "lora");

    std::deque<std::vector<float>> data;
    for (const auto& [name, parts] : factors) {
        ggml_tensor* joined = new_joined_tensor(context.get(), parts, rank_dimension(name));
        ggml_set_name(joined, name.c_str());
        joined->data = data.emplace_back(static_cast<size_t>(ggml_nelements(joined))).data();
        fill_joined_tensor(*joined, parts, rank_dimension(name));
        gguf_add_tensor(file.get(), joined);
    }
    if (!gguf_write_to_file(file.get(), path.c_str(), /*only_meta=*/false)) fail_merge(take_llama_error());
}

}  // namespace

LoraWeights read_lora_weights(const PinnedFile& file) {
    ggml_context* tensors = nullptr;
    const gguf_context_ptr gguf(
        gguf_init_from_file(file.alias().c_str(), {.no_alloc = false, .ctx = &tensors}));
    if (!gguf) {
        throw Error(ErrorKind::invalid,
                    fmt::format("cannot read the LoRA file {}: download it again", file.path().string()));
    }
    const int64_t alpha = gguf_find_key(gguf.get(), "adapter.lora.alpha");
    return {.tensors = ggml_context_ptr(tensors),
            .alpha = alpha < 0 ? 0 : gguf_get_val_f32(gguf.get(), alpha)};
}

llama_adapter_lora_ptr merge_loras(const Model& model, std::span<const ScaledLora> members) {
    // llama.cpp loads an adapter only from a path, so the merged one goes through a file in memory.
    const int descriptor = memfd_create("merged-lora", MFD_CLOEXEC);
    if (descriptor < 0) fail_merge("no file could be opened");
    const std::unique_ptr<const int, void (*)(const int*)> closer(&descriptor,
                                                                  [](const int* open) { close(*open); });
    const std::string path = fmt::format("/proc/self/fd/{}", descriptor);

    take_llama_error();
    write_merged_lora(model, members, path);
    llama_adapter_lora_ptr adapter(llama_adapter_lora_init(model.handle(), path.c_str()));
    if (!adapter) fail_merge(take_llama_error());
    return adapter;
}

}  // namespace reprise::model
