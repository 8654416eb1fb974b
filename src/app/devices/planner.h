#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "app/devices/memory_meter.h"
#include "app/model_options.h"
#include "model/fit.h"

namespace reprise::app {

/// The files of a model and of what runs with it.
struct ModelPaths {
    std::filesystem::path model;
    std::filesystem::path draft;  ///< Empty if there is none, as is the next.
    std::filesystem::path projector;
};

/// Zero for a file that does not exist. Loading it will say so.
uint64_t size_of_file(const std::filesystem::path& path);

/// Where each part of a model goes.
struct DevicePlan {
    model::Offload model;
    model::Offload draft;
    bool has_projector_on_gpu = false;  ///< If the model is on one.
    size_t context = 0;                 ///< As EngineOptions::context.
};

/// Makes the DevicePlan for one load of a model, from the flags and the memory that is free.
class DevicePlanner {
public:
    /// `options` must outlive this. Throws an Error for a wrong flag or file.
    DevicePlanner(const ModelOptions& options, ModelPaths paths, const std::shared_ptr<PinnedFiles>& pinned);

    [[nodiscard]] DevicePlan plan() const;

    /// Changes the plan after its memory could not be allocated. False if the flags leave nothing to give up.
    bool shrink();

    /// Logs the plan, which has worked, and remembers it for the next load.
    void commit();

private:
    void place_companions(const std::shared_ptr<PinnedFiles>& pinned);
    void place_projector();
    void place_draft(const std::shared_ptr<PinnedFiles>& pinned);
    void state_problem(const model::Model& model);

    [[nodiscard]] model::FitProblem::Capacity capacity_of(const model::Gpu& gpu) const;
    [[nodiscard]] model::LayerSplit draft_split(const model::LayerSplit& target) const;
    [[nodiscard]] std::filesystem::path record_path(const model::Model& model) const;

    model::MemoryUse cost(const model::Fit& fit);
    void solve();

    [[nodiscard]] std::string describe_fit();
    void report_unused_gpus() const;

    const ModelOptions& options_;
    ModelPaths paths_;
    std::vector<model::Gpu> gpus_;  ///< Those that the model may use.
    model::Fit fit_;

    std::vector<model::Gpu> draft_gpus_;
    model::LayerSplit draft_split_;
    bool has_projector_on_gpu_;

    // The rest is set only if there is something to fit.
    std::unique_ptr<MemoryMeter> meter_;
    std::unique_ptr<MemoryMeter> draft_meter_;
    model::DeviceBytes projector_bytes_;
    std::vector<ggml_backend_device*> memories_;  ///< In the order of a MemoryUse. The host is null.
    model::FitProblem problem_;
    std::filesystem::path record_;
    bool has_shrunk_ = false;
};

}  // namespace reprise::app
