#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "engine/options.h"
#include "model/fit.h"
#include "model/llama/dry_run.h"
#include "model/model.h"

namespace reprise::app {

/// Whether llama.cpp's kernels are known to run a model even on the CPU. They allocate the whole context at
/// once, while the exact engine takes pages as it needs them.
bool allocates_context_on_cpu(const engine::EngineOptions& options);

/// Measures one model under different fits, by dry runs, and remembers the results.
class MemoryMeter {
public:
    /// The splits are over `gpus`. Throws as Model's constructor does.
    MemoryMeter(const std::filesystem::path& path, model::LoadOptions loading,
                std::shared_ptr<PinnedFiles> pinned, std::vector<model::Gpu> gpus,
                engine::EngineOptions options, bool embeds);

    /// It is dry: it has metadata, but no weights.
    [[nodiscard]] const model::Model& model() const { return model_; }

    /// Throws an Error if the options are wrong for the model.
    model::DeviceBytes measure(const model::Fit& fit);

private:
    model::DeviceBytes run(const model::Fit& fit);

    model::Model model_;
    std::vector<model::Gpu> gpus_;
    engine::EngineOptions options_;
    bool embeds_;
    std::optional<model::DryRun> dry_run_;  ///< Of `split_`. Loading one takes longer than measuring it.
    model::LayerSplit split_;
    std::vector<std::pair<model::Fit, model::DeviceBytes>> measured_;
};

}  // namespace reprise::app
