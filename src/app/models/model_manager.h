#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "app/loaded_model.h"
#include "app/models/catalog_entry.h"
#include "app/models/managed_model.h"
#include "base/error.h"

namespace reprise::app {

class ModelLoader;
class RequestLog;

/// Keeps a model loaded while any copy of it exists. It must not outlive its ModelManager.
using ModelLease = std::shared_ptr<const LoadedModel>;

struct ModelManagerOptions {
    std::optional<std::chrono::seconds> sleeps_after;  ///< The idle time before an unload. If absent, never.
    bool prefills_when_idle = true;  ///< See BackgroundPrefill. It never wakes a model, nor runs among many.

    /// Set if there are many models. It lists them, and may throw an Error.
    std::function<std::vector<CatalogEntry>()> scan;
    size_t max_loaded = 4;  ///< --models-max. Zero is unlimited.
    bool autoloads = true;  ///< Whether a request loads the model that it names.
};

enum class Purpose : uint8_t {
    work,
    monitoring,  ///< It wakes the model, but does not restart the idle time.
};

struct LeaseOptions {
    Purpose purpose = Purpose::work;
    std::optional<bool> autoloads;  ///< Overrides the manager's option.

    /// Among many models, unloads this one when it has been idle for so long. A negative time is never.
    std::optional<std::chrono::milliseconds> keep_alive;

    std::function<bool()> is_abandoned;  ///< Polled while the caller waits for its model. May be null.
};

enum class ModelState : uint8_t { unloaded, loading, loaded, sleeping };

/// A copy of what is known about one model.
struct ModelListing {
    std::shared_ptr<const CatalogEntry> entry;
    ModelState state = ModelState::unloaded;
    std::string failure;             ///< Why its last load failed, if it did.
    std::optional<double> progress;  ///< From 0 to 1, while it loads.
    std::optional<std::chrono::system_clock::time_point> expires_at;
    std::optional<ModelStatus> status;  ///< If it is loaded or sleeping. A single model always has one.
    uint64_t loads = 0;
    size_t waiters = 0;
};

/// A request to a server with many models names none of them.
class UnknownModel : public Error {
public:
    explicit UnknownModel(const std::string& message) : Error(ErrorKind::invalid, message) {}
};

/// Knows the models by name, and hands out leases on them. A ModelLoader loads and unloads them as the leases
/// require. Any thread may call.
class ModelManager {
public:
    /// Without `options.scan`, loads `model` and throws Error if that fails. With it, `model` gives only the
    /// memory limit. `documents` and `request_log` must outlive this.
    ModelManager(ModelOptions model, ModelManagerOptions options, documents::DocumentStore& documents,
                 RequestLog& request_log);
    ModelManager(const ModelManager&) = delete;
    ModelManager& operator=(const ModelManager&) = delete;
    ~ModelManager();

    [[nodiscard]] bool serves_many() const { return options_.scan != nullptr; }
    [[nodiscard]] const ModelManagerOptions& options() const { return options_; }

    /// Leases a model, and waits for it to be loaded if necessary. As in `llama-server`, a single model
    /// answers to any name. Throws UnknownModel, or an `unavailable` Error if the model cannot be loaded.
    ///
    /// The caller must hold no other lease, or it may wait for a model that it keeps from being unloaded.
    ModelLease acquire(std::string_view name, const LeaseOptions& options = {});

    /// Monitoring leases on the models that are loaded now, the most recently used first. It waits only for
    /// an unload that has begun, so no other model is still writing its state.
    [[nodiscard]] std::vector<ModelLease> acquire_loaded();

    // These four neither wake a model nor wait for one.
    [[nodiscard]] std::vector<ModelListing> list() const;
    [[nodiscard]] std::optional<ModelListing> find(std::string_view name) const;
    [[nodiscard]] ModelListing require(std::string_view name) const;  ///< Throws UnknownModel.
    [[nodiscard]] bool is_idle() const;

    /// Starts to load a model. Throws as acquire() does, but for a failure of the load itself.
    void load(std::string_view name);

    /// Lets a model's requests finish, and returns when its state is saved and it is unloaded. A single model
    /// stays. Throws UnknownModel.
    void unload(std::string_view name);

    /// Lists the models again, and unloads those that are gone or whose flags or file have changed.
    void rescan();

    /// The same, but it logs a failure and keeps the old list.
    void refresh();

    /// Calls `listener` when a model's state or progress changes, for as long as the result lives. It must be
    /// quick, and must not call this object.
    [[nodiscard]] std::shared_ptr<void> watch(std::function<void(const ModelListing&)> listener);

    /// Ends the running requests with an error, writes their state out, and refuses later ones. Then it waits
    /// up to half a second for the leases to be released. It does not wait for a load.
    void stop();

private:
    void look_for(std::string_view name);

    ModelManagerOptions options_;
    std::shared_ptr<SharedMemory> memory_;  ///< Null for a single model.
    std::shared_ptr<void> subscription_;

    std::mutex scan_mutex_;                              ///< Taken before the loader's lock.
    std::chrono::steady_clock::time_point last_search_;  ///< For an unknown name. Under the loader's lock.

    std::unique_ptr<ModelLoader> loader_;
};

}  // namespace reprise::app
