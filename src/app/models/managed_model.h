#pragma once

#include <cstdint>
#include <ctime>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "app/loaded_model.h"
#include "app/model_options.h"
#include "documents/document_store.h"

namespace reprise::app {

/// A copy of what can be reported about a model, which stays valid after the model is unloaded.
struct ModelStatus {
    std::string name;
    std::set<std::string> aliases;  ///< If there are any, `name` is one.
    std::set<std::string> tags;
    bool is_sleeping = false;
    std::time_t loaded_at = 0;  ///< When the counters in `stats` were zero.

    std::filesystem::path path;
    std::string architecture;
    size_t trained_context = 0;
    size_t embedding_size = 0;
    uint64_t parameter_count = 0;
    uint64_t weight_bytes = 0;
    bool embeds = false;
    bool takes_images = false;
    std::string media_marker;
    std::string chat_template;

    int32_t vocabulary_type = 0;
    size_t vocabulary_size = 0;
    std::string bos_token;
    std::string eos_token;
    Tokens end_tokens;

    RequestDefaults defaults;
    scheduler::EngineProperties engine;
    scheduler::SchedulerStats stats;  ///< Embeddings included.
};

/// One model through its loads and unloads. One thread at a time may call prepare(), load() and unload().
/// Unloading normally writes the cached state to the disk and destroys the model, which frees a GPU too.
///
/// A single model always reloads from the files that it first opened, and only if they still have the same
/// bytes. With no disk cache, its exact engine stays and releases only its weights, so that the state is not
/// lost. One of many models gives up all its memory and its files, and opens those again by their names.
class ManagedModel {
public:
    /// Is told the part of the work that is done, from 0 to 1. It may throw, to cancel the work.
    using OnProgress = std::function<void(double)>;

    /// `documents` must outlive this. Nothing is loaded yet.
    ManagedModel(ModelOptions options, documents::DocumentStore& documents);

    [[nodiscard]] bool is_one_of_many() const { return given_options_.runtime.shared_memory != nullptr; }

    /// For one of many models, does what can be done before any other makes room: it downloads the files, and
    /// finds out whether they can be loaded and what they are for. Throws Error.
    void prepare(const OnProgress& on_progress);

    /// Whether its file is no longer the one that prepare() tried.
    [[nodiscard]] bool has_changed_since_trial() const;

    /// What it takes of the shared memory beside its state: estimated by prepare(), and measured by load().
    [[nodiscard]] uint64_t memory_bytes() const { return memory_bytes_; }

    /// After prepare(), whether its GPUs have room for its files now. True if it uses none.
    [[nodiscard]] bool fits_free_gpu_memory() const;

    /// The result is valid until unload(). If this throws, it may be called again.
    const LoadedModel& load(const OnProgress& on_progress);

    /// Frees the model's memory. No request may be using it.
    void unload();

    /// Whether the engine and the RAM cache exist, as they may after unload().
    [[nodiscard]] bool has_engine() const { return loaded_ != nullptr; }

    /// Ends the running requests with an error, writes their state out, and refuses later ones.
    void stop();

    /// Whether unload() drops the cached state. Only after a load.
    [[nodiscard]] bool unloading_loses_cache() const { return is_only_in_ram_ && !keeps_engine_; }

    /// Describes `loaded`, which load() returned. Any thread may call.
    [[nodiscard]] ModelStatus status_of(const LoadedModel& loaded) const;

private:
    const LoadedModel& load_unchanged_files(const OnProgress& on_progress);
    void close_files();

    ModelOptions given_options_;
    ModelOptions options_;  ///< The same, with what prepare() and the first load have settled.
    documents::DocumentStore& documents_;
    ModelFiles files_;
    std::unique_ptr<LoadedModel> loaded_;
    std::shared_ptr<void> subscription_;  ///< To deletions and replacements of documents.
    std::optional<File::Stamp> tried_stamp_;
    uint64_t memory_bytes_ = 0;
    uint64_t file_bytes_ = 0;
    std::vector<model::Gpu> gpus_;
    double prepared_part_ = 0;  ///< Of the progress of the next load.
    bool was_loaded_ = false;
    bool is_only_in_ram_ = false;
    bool keeps_engine_ = false;
    bool has_released_weights_ = false;
    std::map<std::string, scheduler::LoraScales> lora_scales_;  ///< By tenant, as they were at the unload.
};

}  // namespace reprise::app
