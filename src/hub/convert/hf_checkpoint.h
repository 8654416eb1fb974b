#pragma once

#include <filesystem>
#include <memory>
#include <vector>

#include "hub/convert/architecture.h"
#include "hub/convert/plan.h"
#include "hub/convert/quantization.h"
#include "hub/source.h"

namespace reprise::hub {

/// A model as transformers saves it: a config, a tokenizer and safetensors files.
class HfCheckpoint {
public:
    /// Fetches all its files. Weights are downloaded only if the rest can be imported.
    explicit HfCheckpoint(ModelSource source);

    /// Every file that affects the result of the import.
    [[nodiscard]] const std::vector<std::filesystem::path>& files() const { return files_; }

    [[nodiscard]] ImportedTokenizer tokenizer() const;

    [[nodiscard]] bool has_projector() const { return architecture_->has_projector(); }

    /// All of the GGUF files but the tokenizer's keys.
    [[nodiscard]] ImportPlan plan(const Quantization& quantization) const;

private:
    std::unique_ptr<Architecture> read_architecture();
    JsonField read_preprocessor();

    ModelSource source_;
    std::unique_ptr<Architecture> architecture_;
    std::vector<std::filesystem::path> files_;
    std::vector<std::filesystem::path> weights_;
};

}  // namespace reprise::hub
