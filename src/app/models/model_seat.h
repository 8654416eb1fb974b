#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <thread>

#include "app/background_prefill.h"
#include "app/models/model_manager.h"

namespace reprise::app {

/// One model of the catalog, and where it stands. The ModelLoader's mutex guards it. While it is preparing,
/// loading or unloading, `model` belongs to the thread that does that.
struct ModelSeat {
    using Clock = std::chrono::steady_clock;

    enum class Phase : uint8_t {
        unprepared,
        preparing,  ///< See ManagedModel::prepare. It takes no room yet.
        prepared,
        loading,
        loaded,
        unloading,
    };

    ModelSeat(std::shared_ptr<const CatalogEntry> described, ModelOptions options,
              documents::DocumentStore& documents)
        : entry(std::move(described)), model(std::move(options), documents) {}

    [[nodiscard]] bool is_resident() const { return phase >= Phase::loading; }
    [[nodiscard]] bool is_idle() const { return phase == Phase::loaded && leases == 0; }
    [[nodiscard]] bool takes_requests() const {
        return phase == Phase::loaded && !is_leaving && !is_draining;
    }

    [[nodiscard]] ModelState state() const;

    /// When it is to be unloaded if it stays idle, by its keep-alive time or else by `sleeps_after`.
    [[nodiscard]] std::optional<Clock::time_point> expiry() const;

    [[nodiscard]] ModelListing listing() const;

    std::shared_ptr<const CatalogEntry> entry;
    ManagedModel model;
    std::optional<BackgroundPrefill> background_prefill;

    Phase phase = Phase::unprepared;
    const LoadedModel* loaded = nullptr;  ///< Null in any other phase.
    uint64_t bytes = 0;                   ///< See ManagedModel::memory_bytes.
    size_t leases = 0;
    size_t waiters = 0;
    Clock::time_point last_use;
    std::optional<std::chrono::milliseconds> keep_alive;
    std::optional<std::chrono::seconds> sleeps_after;  ///< Its entry's, or else the server's.

    bool is_draining = false;  ///< New requests wait, so that it becomes idle and can give way to another.
    bool is_leaving = false;   ///< It is unloaded as soon as it is idle.
    bool is_retired = false;   ///< It is no longer in the catalog.
    bool is_asleep = false;

    std::optional<ModelStatus> last_status;  ///< While it is unloading or asleep.
    std::string failure;
    std::optional<double> progress;
    uint64_t loads = 0;

    ModelState announced_state = ModelState::unloaded;
    std::optional<double> announced_progress;

    std::jthread preparer;
};

}  // namespace reprise::app
