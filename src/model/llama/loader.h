#pragma once

#include <llama.h>

#include <cstdint>
#include <vector>

#include "model/load_options.h"

namespace reprise::model {

/// llama.cpp's parameters for loading a model, and the lists that they point to.
class ModelParameters {
public:
    /// `loading` must outlive this. Throws an Error for a buffer or a main GPU that does not exist.
    ModelParameters(const LoadOptions& loading, std::vector<ggml_backend_dev_t> devices, int32_t gpu_layers);
    ModelParameters(const ModelParameters&) = delete;
    ModelParameters& operator=(const ModelParameters&) = delete;

    [[nodiscard]] const llama_model_params& get() const { return parameters_; }

private:
    void spread(const TensorSplit& spread);

    std::vector<ggml_backend_dev_t> devices_;
    std::vector<llama_model_kv_override> overrides_;
    std::vector<llama_model_tensor_buft_override> exceptions_;
    std::vector<float> shares_;
    llama_model_params parameters_ = llama_model_default_params();
};

}  // namespace reprise::model
