#pragma once

#include <ggml.h>

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "hub/convert/quantization.h"
#include "hub/convert/safetensors.h"
#include "model/tokenizer/definition.h"

namespace reprise::hub {

/// The keys and values of a GGUF file.
using Metadata =
    std::map<std::string, std::variant<bool, uint32_t, float, std::string, std::vector<uint8_t>,
                                       std::vector<int32_t>, std::vector<float>, std::vector<std::string>>>;

/// A tensor of the GGUF file, and how to make it.
struct PlannedTensor {
    std::string name;
    ggml_type type = GGML_TYPE_F32;
    std::variant<StoredTensor, std::vector<float>> values;

    /// If not zero, each group of this many rows is an attention head whose two halves must be interleaved:
    /// RoPE pairs row i with row i + n/2 in transformers, and adjacent rows in GGUF. A vector's rows are its
    /// elements.
    size_t rotary_rows = 0;
};

/// A checkpoint's tokenizer in the two forms that an import keeps.
struct ImportedTokenizer {
    Metadata metadata;  ///< The GGUF file's `tokenizer.*` keys, which only approximate it.
    tokenizer::Definition definition;
};

/// All that goes into a GGUF file. Making a plan reads no weights.
struct GgufPlan {
    Metadata metadata;
    std::vector<PlannedTensor> tensors;
};

/// The GGUF files of one checkpoint.
struct ImportPlan {
    GgufPlan model;
    std::optional<GgufPlan> projector;
};

/// Maps a checkpoint's tensors to GGUF tensors, and throws for one that is missing or has the wrong shape.
/// Names are given without ".weight" or ".bias".
class Planner {
public:
    /// `origin` names the checkpoint in messages, and must outlive this.
    Planner(StoredTensors stored, const Quantization& quantization, std::string_view origin);

    struct Linear {
        uint64_t rows, columns;
        bool has_bias = false;
        MatrixRole role;
        size_t rotary_rows = 0;
    };

    [[nodiscard]] bool has(const std::string& from) const { return stored_.contains(from + ".weight"); }

    void norm(const std::string& from, const std::string& to, uint64_t size, bool has_bias = false);
    void linear(const std::string& from, const std::string& to, const Linear& linear);

    /// A convolution with a bias, which stays F32. `shape` starts with its output channels.
    void convolution(const std::string& from, const std::string& to, const std::vector<uint64_t>& shape);

    /// Throws for a tensor that is left over: a part of the model that the GGUF file would silently lack.
    std::vector<PlannedTensor> finish(std::string_view architecture) &&;

private:
    StoredTensor take(const std::string& name, const std::vector<uint64_t>& shape);

    StoredTensors stored_;
    Quantization quantization_;
    std::string_view origin_;
    std::vector<PlannedTensor> planned_;
};

}  // namespace reprise::hub
