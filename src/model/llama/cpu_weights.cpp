#include "model/llama/cpu_weights.h"

#include <ggml-backend.h>
#include <llama.h>

#include <algorithm>
#include <array>
#include <string>
#include <string_view>
#include <utility>

#include "model/llama/architectures.h"
#include "model/model.h"

// llama.cpp exports this for its own tests, and installs no header for it. Nothing public tells where it has
// put a weight.
const std::vector<std::pair<std::string, ggml_tensor*>>& llama_internal_get_tensor_map(
    const llama_model* model);

namespace reprise::model {

std::vector<const ggml_tensor*> cpu_weights(const Model& model) {
    constexpr std::string_view kEmbeddings = "token_embd.weight";
    constexpr auto kTables = std::to_array<std::string_view>(
        {kEmbeddings, "per_layer_token_embd.weight", "position_embd.weight", "token_types.weight"});
    std::vector<const ggml_tensor*> weights;
    const ggml_tensor* embeddings = nullptr;
    bool has_other_output = false;  // A tied output on a GPU is a second tensor of the same name.
    for (const auto& [name, tensor] : llama_internal_get_tensor_map(model.handle())) {
        const bool is_in_ram = tensor->buffer != nullptr && ggml_backend_buffer_is_host(tensor->buffer);
        if (is_in_ram && !std::ranges::contains(kTables, name)) weights.push_back(tensor);
        if (is_in_ram && name == kEmbeddings) embeddings = tensor;
        if (name == "output.weight" || (name == kEmbeddings && !is_in_ram)) has_other_output = true;
    }
    if (embeddings != nullptr && !has_other_output && is_autoregressive(model)) weights.push_back(embeddings);
    return weights;
}

}  // namespace reprise::model
