#pragma once

#include <filesystem>
#include <vector>

#include "hub/plan.h"
#include "hub/quantization.h"
#include "hub/source.h"

namespace reprise::hub {

/// A model as transformers saves it: a config, a tokenizer and safetensors files.
class Checkpoint {
public:
    /// Fetches all its files. Weights are downloaded only if the rest can be imported.
    explicit Checkpoint(Source source);

    /// Every file that bears on the import.
    [[nodiscard]] const std::vector<std::filesystem::path>& files() const { return files_; }

    [[nodiscard]] Plan plan(const Quantization& quantization) const;

private:
    Source source_;
    std::vector<std::filesystem::path> files_;
    std::vector<std::filesystem::path> weights_;
};

}  // namespace reprise::hub
