#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>

#include "engine/model.h"
#include "engine/options.h"
#include "scheduler/options.h"
#include "scheduler/service.h"

namespace reprise::cli {

struct RuntimeOptions {
    size_t context = 0;        ///< -c. Zero is the model's own.
    size_t threads = 0;        ///< -t. Zero is one for each usable core.
    size_t batch = 2048;       ///< -b and -ub. The lesser limits the tokens computed together.
    size_t micro_batch = 512;  ///< See `batch`.
    size_t slots = 4;          ///< -np.

    /// What make_engine takes, but for the sizes above.
    engine::Options engine;
    scheduler::CheckpointOptions checkpoints;

    /// --store. Cached state goes in its `cache` folder.
    std::filesystem::path store;

    /// --cache-ram and --cache-disk. Zero is off, less is unlimited, and absent suits the machine.
    std::optional<int64_t> cache_ram_mib;
    std::optional<int64_t> cache_disk_mib;
};

/// A model ready to answer: its engine, cache and scheduler, wired together.
/// Destroying it stops the scheduler and writes out the state that is still queued.
class Runtime {
public:
    /// `model` must outlive this. Throws Error if it cannot be run. An unusable cache is only a warning.
    Runtime(const engine::Model& model, const RuntimeOptions& options);
    Runtime(const Runtime&) = delete;
    Runtime& operator=(const Runtime&) = delete;
    ~Runtime();

    [[nodiscard]] scheduler::Service& scheduler() const;

private:
    struct Parts;
    std::unique_ptr<Parts> parts_;
};

}  // namespace reprise::cli
