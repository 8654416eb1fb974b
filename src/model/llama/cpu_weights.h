#pragma once

#include <vector>

struct ggml_tensor;  // NOLINT(readability-identifier-naming)

namespace reprise::model {

class Model;

/// The weights that llama.cpp has left in RAM, and that the CPU computes with. Tables of embeddings always
/// stay there, and count only if they are the output matrix too. So it is empty for a model that is wholly on
/// GPUs.
std::vector<const ggml_tensor*> cpu_weights(const Model& model);

}  // namespace reprise::model
