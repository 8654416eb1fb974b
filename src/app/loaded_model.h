#pragma once

#include <ctime>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "app/document_prefixes.h"
#include "app/model_options.h"
#include "app/runtime.h"
#include "app/tool_orders.h"
#include "base/os/pinned_file.h"
#include "chat/template.h"
#include "model/model.h"

namespace reprise::app {

/// The files that a model's names resolved to when it was first loaded. They stay open, so a reload gives the
/// same model even if the names now lead elsewhere.
struct ModelFiles {
    std::shared_ptr<PinnedFiles> pinned;
    // Each is absent until it has been resolved.
    std::optional<std::filesystem::path> model;
    std::optional<std::filesystem::path> draft;
    std::optional<std::filesystem::path> projector;  ///< The repository's own. Empty if it has none.
};

/// The model's GGUF file, which is downloaded or imported if necessary. Throws Error.
std::filesystem::path resolve_model(const ModelChoice& choice, const ModelOptions& options);

struct DevicePlan;
struct ModelPaths;

/// The same for the model of `options` and all that runs with it. It fills in what `files` lacks.
ModelPaths resolve_paths(const ModelOptions& options, ModelFiles& files);

/// A model in memory, with everything that requests need of it. Any thread may use its members.
struct LoadedModel {
    using OnProgress = std::function<void(double)>;

    /// Downloads the model if necessary, and fits it to the devices. A single model is recorded as the
    /// store's last one. `on_progress`, unless null, is called after each stage with its part of them. Throws
    /// Error.
    static std::unique_ptr<LoadedModel> load(const ModelOptions& options, ModelFiles& files,
                                             const OnProgress& on_progress = nullptr);

    LoadedModel(ModelChoice chosen, const ModelOptions& options, const ModelPaths& paths,
                const DevicePlan& plan, const std::shared_ptr<PinnedFiles>& pinned,
                const OnProgress& on_progress);

    /// Records `kv_flags` as those with which the store's documents were last prefilled by this model.
    void remember_kv_flags() const { save_kv_flags(store, choice, kv_flags); }

    ModelChoice choice;
    std::string name;  ///< What replies call it.
    bool is_one_of_many;
    RequestDefaults defaults;
    ImageOptions images;
    model::Model model;
    std::unique_ptr<model::Model> draft;  ///< Null if there is none.
    chat::ChatTemplate chat_template;
    mutable ToolOrders tool_orders;
    std::unique_ptr<model::Projector> projector;  ///< Null if the model takes no images.
    Runtime runtime;
    scheduler::EngineClient& scheduler = runtime.scheduler();
    scheduler::EmbeddingQueue* embeddings = runtime.embeddings();  ///< Null unless embeddings are on.
    DocumentPrefixes prefixes;
    std::filesystem::path store;
    KvFlags kv_flags;
    std::time_t loaded_at = std::time(nullptr);
};

}  // namespace reprise::app
