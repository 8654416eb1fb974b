#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>

#include "base/os/pinned_file.h"
#include "engine/embedding/embedder.h"
#include "engine/options.h"
#include "model/model.h"
#include "model/vision/projector.h"
#include "scheduler/engine_client.h"
#include "scheduler/options.h"

namespace reprise::remote {
class RemoteStore;
}

namespace reprise::scheduler {
class EmbeddingQueue;
}

namespace reprise::app {

class SharedMemory;

struct RuntimeOptions {
    engine::EngineOptions engine;
    engine::EngineOptions draft;  ///< Only its threads and KV types. The rest follows the target model's.
    bool drafts_with_mtp =
        false;  ///< With the head in the draft model's file if there is one, or else the model's.
    size_t batch_limit = 2048;              ///< -b, which caps -ub, the engine's batch.
    scheduler::SchedulerOptions scheduler;  ///< Its budgets and weights are filled in by Runtime.

    bool embeds = false;  ///< Whether to make an embedder. An encoder model needs one.
    engine::EmbeddingOptions embedding;

    model::ProjectorOptions projector;

    /// --store. Cached state goes in its `cache` folder.
    std::filesystem::path store;

    /// --cache-ram, --cache-disk and --cache-weights. Zero is off, a negative number is unlimited, and absent
    /// is a default that suits the machine.
    std::optional<int64_t> cache_ram_mib;
    std::optional<int64_t> cache_disk_mib;
    std::optional<int64_t> cache_weights_mib;

    /// --memory-limit. A negative number is unlimited, and absent is what the machine has.
    std::optional<int64_t> memory_limit_mib;
    std::shared_ptr<SharedMemory> shared_memory;  ///< Null unless the model is one of many. It has the limit.

    std::shared_ptr<remote::RemoteStore> remote;  ///< --cache-remote. Null if there is none.

    [[nodiscard]] std::filesystem::path cache_folder() const { return store / "cache"; }
    /// False if the flags rule the disk cache out. Nothing is then written to its folder.
    [[nodiscard]] bool uses_cache_folder() const {
        return cache_disk_mib != 0 && scheduler.checkpoints.max_pins > 0;
    }
};

/// The bytes of such a budget.
uint64_t budget_bytes(int64_t mib);

/// Identifies the weights in these files, which it hashes if they have no digest yet.
Key weights_key(std::span<PinnedFile* const> files);

/// Where such digests are kept between runs.
DigestCache digests_for(const RuntimeOptions& options);

/// Loads the projector in `file`. Throws Error if it cannot serve `model`.
std::unique_ptr<model::Projector> load_projector(const model::Model& model, const std::filesystem::path& file,
                                                 const RuntimeOptions& options);

/// A model ready to answer: its engine, cache and scheduler, wired together.
/// Destroying it stops the scheduler and writes out the state that is still queued.
class Runtime {
public:
    /// `model`, and `draft` and `projector` unless null, must outlive this. Throws Error if the model cannot
    /// be run. An unusable cache is only a warning.
    Runtime(const model::Model& model, const model::Model* draft, model::Projector* projector,
            const RuntimeOptions& options);
    Runtime(const Runtime&) = delete;
    Runtime& operator=(const Runtime&) = delete;
    ~Runtime();

    [[nodiscard]] scheduler::EngineClient& scheduler() const { return *scheduler_; }

    /// Null unless the options ask for embeddings.
    [[nodiscard]] scheduler::EmbeddingQueue* embeddings() const { return embeddings_.get(); }

    /// False for an encoder, whose scheduler refuses all work.
    [[nodiscard]] bool generates() const { return parts_ != nullptr; }

    [[nodiscard]] bool runs_mtp_head() const;

    /// What it takes of the memory budget, beside its state.
    [[nodiscard]] uint64_t memory_bytes() const { return fixed_memory_.bytes(); }

    /// Whether the model resumes only from checkpoints, and not at any token.
    [[nodiscard]] bool needs_checkpoints() const;

private:
    struct Parts;

    void start_scheduler(const model::Model& model, uint64_t host_weights, model::Projector* projector,
                         const RuntimeOptions& options);

    std::unique_ptr<Parts> parts_;  ///< Null for an encoder.
    std::unique_ptr<scheduler::EmbeddingQueue> embeddings_;
    scheduler::MemoryBudget::Charge fixed_memory_;  ///< All that is not for state: the weights, above all.
    std::unique_ptr<scheduler::EngineClient> scheduler_;
};

}  // namespace reprise::app
