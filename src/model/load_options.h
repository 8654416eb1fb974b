#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "model/llama/assumptions.h"

namespace reprise::model {

/// Values that take the place of a GGUF file's, by their keys.
using Overrides = std::map<std::string, std::variant<int64_t, double, bool, std::string>>;

/// How the weights are spread over GPUs. It changes only rounding, and nothing on the CPU.
struct TensorSplit {
    enum class Split : uint8_t { none, layer, row, tensor };

    /// Tensors whose names match `pattern` go to the buffer of this name, such as CPU or Vulkan0.
    struct Exception {
        std::string pattern;
        std::string buffer;
    };

    std::optional<Split> split;
    std::vector<float> shares;  ///< Of each GPU.
    std::optional<int32_t> main_gpu;
    std::vector<Exception> exceptions;  ///< The first that matches counts.
    bool uses_host_buffers = true;

    /// Whether the user has a GPU in mind.
    [[nodiscard]] bool is_asked_for() const {
        return split || !shares.empty() || main_gpu || !exceptions.empty();
    }

    [[nodiscard]] std::string identity() const;
};

/// How a model is read from its files.
struct LoadOptions {
    Overrides overrides;
    TensorSplit spread;
    bool locks = false;  ///< Keeps the weights in RAM.
    bool checks_tensors = false;

    /// Whether llama.cpp's kernels are to run it even on the CPU. If not, the next three count only on a
    /// GPU: the executor packs the weights out of the mapping, and any other copy would be a second one.
    bool uses_llama_kernels = false;
    bool maps = true;
    bool reads_directly = false;  ///< Past the page cache.
    bool repacks = false;         ///< For llama.cpp's CPU kernels.
};

/// A value as GGUF metadata is spelled.
std::string to_text(const Overrides::mapped_type& value);

/// The flags that ask for those overrides that can shape state, each after a space.
std::string identity_of(const Overrides& overrides);

}  // namespace reprise::model
