#pragma once

#include <ggml.h>

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <variant>
#include <vector>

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

    /// If not zero, each run of this many rows is a head whose two halves are to be interleaved: RoPE pairs
    /// row i with row i + n/2 in transformers, and neighbours in GGUF. A vector's rows are its elements.
    size_t rotary_rows = 0;
};

/// A checkpoint's tokenizer in the two forms that an import keeps.
struct ImportedTokenizer {
    Metadata metadata;  ///< The `tokenizer.*` keys of the GGUF file, which come as close to it as they can.
    tokenizer::Definition definition;
};

/// All that goes into a GGUF file. Making a plan reads no weights.
struct GgufPlan {
    Metadata metadata;
    std::vector<PlannedTensor> tensors;
};

}  // namespace reprise::hub
