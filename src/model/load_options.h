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

/// --override-kv: values that replace a GGUF file's metadata, by key.
using Overrides = std::map<std::string, std::variant<int64_t, double, bool, std::string>>;

/// How the weights are split across GPUs. It changes only rounding, and has no effect on the CPU.
struct TensorSplit {
    enum class Split : uint8_t { none, layer, row, tensor };

    /// --override-tensor: tensors whose names match `pattern` go to the named buffer, such as CPU or Vulkan0.
    struct Exception {
        std::string pattern;
        std::string buffer;

        /// Keeps experts on the CPU, in the layers whose numbers match the regular expression `layers`.
        static Exception cpu_experts(const std::string& layers);
    };

    std::optional<Split> split;
    std::vector<float> shares;  ///< --tensor-split: each GPU's proportion.
    std::optional<int32_t> main_gpu;
    std::vector<Exception> exceptions;  ///< The first match wins.
    bool uses_host_buffers = true;

    /// Whether the user set any of these, and so wants a GPU.
    [[nodiscard]] bool is_asked_for() const {
        return split || !shares.empty() || main_gpu || !exceptions.empty();
    }

    [[nodiscard]] std::string identity() const;
};

/// How a model is read from its files.
struct LoadOptions {
    Overrides overrides;
    TensorSplit spread;
    bool locks = false;  ///< --mlock.
    bool checks_tensors = false;
    bool loads_mtp_head = false;  ///< If false, llama.cpp may leave out the weights of an MTP head.

    /// Reads only the metadata and the tensors' shapes. Such a model cannot be run.
    bool is_dry = false;

    /// Whether llama.cpp's kernels run the model even on the CPU. If not, the next three apply only on a GPU:
    /// the executor packs the weights straight from the mapping, and any other way of loading would hold them
    /// twice.
    bool uses_llama_kernels = false;
    bool maps = true;
    bool reads_directly = false;  ///< Direct I/O, which bypasses the page cache.
    bool repacks = false;         ///< Repacks the weights for llama.cpp's CPU kernels.
};

/// Formats a value as llama.cpp formats GGUF metadata.
std::string to_text(const Overrides::mapped_type& value);

/// The overrides that can affect KV state, as flags for EngineTraits::settings, each after a space.
std::string identity_of(const Overrides& overrides);

}  // namespace reprise::model
