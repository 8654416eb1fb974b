#include "model/stored_tensors.h"

#include <ggml-cpp.h>

#include <optional>
#include <span>
#include <string_view>
#include <unordered_set>

#include "base/os/pinned_file.h"
#include "model/llama/cpu_weights.h"

namespace reprise::model {
namespace {

std::vector<executor::StoredTensor> stored_matrices(std::span<PinnedFile* const> files) {
    std::vector<executor::StoredTensor> tensors;
    for (PinnedFile* file : files) {
        ggml_context* made = nullptr;
        const gguf_context_ptr header(
            gguf_init_from_file(file->alias().c_str(), {.no_alloc = true, .ctx = &made}));
        const ggml_context_ptr shapes(made);
        if (!header) continue;  // It has changed since llama.cpp read it, which fails the load.
        for (int64_t index = 0; index < gguf_get_n_tensors(header.get()); ++index) {
            const ggml_tensor* tensor = ggml_get_tensor(made, gguf_get_tensor_name(header.get(), index));
            const std::optional<executor::MatrixStack> shape = executor::MatrixStack::of(*tensor);
            // A single row is nearly always a norm or a bias, and a panel of it would be mostly padding.
            if (!shape || shape->rows == 1 || ggml_is_empty(tensor)) continue;
            tensors.push_back(
                {.name = ggml_get_name(tensor),
                 .shape = *shape,
                 .file = file,
                 .offset = gguf_get_data_offset(header.get()) + gguf_get_tensor_offset(header.get(), index)});
        }
    }
    return tensors;
}

}  // namespace

std::vector<executor::StoredTensor> packable_tensors(const Model& model) {
    if (!model.is_on_device()) return stored_matrices(model.files());
    std::unordered_set<std::string_view> names;
    for (const ggml_tensor* weight : cpu_weights(model)) names.insert(ggml_get_name(weight));
    if (names.empty()) return {};
    std::vector<executor::StoredTensor> tensors = stored_matrices(model.files());
    std::erase_if(tensors,
                  [&](const executor::StoredTensor& tensor) { return !names.contains(tensor.name); });
    return tensors;
}

}  // namespace reprise::model
