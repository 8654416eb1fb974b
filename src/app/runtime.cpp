#include "app/runtime.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <limits>

#include "app/memory_limit.h"
#include "app/models/derived_data.h"
#include "app/packed_weights.h"
#include "app/shared_memory.h"
#include "base/error.h"
#include "base/log.h"
#include "base/os/env.h"
#include "base/os/machine.h"
#include "cache/disk/disk_cache.h"
#include "cache/disk/folder.h"
#include "cache/remote/tier.h"
#include "engine/engines.h"
#include "engine/mtp_engine.h"
#include "model/llama/mtp.h"
#include "scheduler/embedding_queue.h"
#include "scheduler/encoder_only_client.h"
#include "scheduler/engine_loop.h"

namespace reprise::app {
namespace {

namespace fs = std::filesystem;

/// The touched part of a connection's stack, and its buffers.
constexpr uint64_t kConnectionBytes = 64 * 1024UZ;

uint64_t ram_budget(const RuntimeOptions& options, uint64_t limit, uint64_t state_bytes) {
    const uint64_t by_default = std::min(8192 * kMiB, std::min(memory_bytes(), limit) / 4);
    return std::min(options.cache_ram_mib.transform(budget_bytes).value_or(by_default), state_bytes);
}

uint64_t disk_budget(const RuntimeOptions& options, const fs::path& folder) {
    if (options.cache_disk_mib == 0) return 0;
    uint64_t held = 0;
    disk::CacheFolder(folder).attempt([&](disk::Index& index) { held = index.charged_bytes(); });
    if (options.cache_disk_mib) {
        const uint64_t bytes = budget_bytes(*options.cache_disk_mib);
        if (held > bytes) {
            log::warning("--cache-disk {} cuts this store's cache down from {} MiB, also for its other users",
                         *options.cache_disk_mib, held / kMiB);
        }
        return bytes;
    }
    // What the cache holds already counts as free, or its budget would shrink as it fills.
    uint64_t available = 0;
    try {
        available = Env::system().free_bytes(folder);
    } catch (const IoError& failure) {
        log::debug("the disk cache counts no free space: {}", failure.what());
    }
    return std::min(20480 * kMiB, (available + held) / 4);
}

fs::path checks_folder(const RuntimeOptions& options) {
    return options.store / "checks";
}

std::unique_ptr<disk::DiskCache> open_disk_cache(std::span<PinnedFile* const> files, engine::Engine& engine,
                                                 const RuntimeOptions& options) {
    if (options.scheduler.checkpoints.max_pins == 0) return nullptr;
    const fs::path folder = options.cache_folder();
    const disk::DiskLimits limits{.bytes = disk_budget(options, folder),
                                  .is_default = !options.cache_disk_mib,
                                  .checkpoints_on_path = options.scheduler.checkpoints.max_on_path,
                                  .pins = options.scheduler.checkpoints.max_pins};
    if (limits.bytes == 0 && !options.remote) return nullptr;
    const Key key = Hasher()
                        .value(weights_key(files))
                        .text(engine.traits().settings)
                        .text(engine.traits().build)
                        .finish();
    if (limits.bytes > 0)
        DerivedData::note(options.store, files.front()->path(), DerivedData::Kind::state, key);
    return std::make_unique<disk::DiskCache>(
        folder, limits, key, engine.kv_pool(),
        options.remote ? remote::make_tier(options.remote, engine.kv_pool()) : nullptr);
}

engine::EngineOptions engine_options(const RuntimeOptions& options,
                                     const model::Projector* projector = nullptr) {
    engine::EngineOptions made = options.engine;
    made.batch = std::min(made.batch, options.batch_limit);
    if (projector != nullptr) made.max_non_causal_rows = projector->max_non_causal_rows();
    return made;
}

/// Null if there can be no MTP drafts. The model is of use without them, so that is only a warning.
std::unique_ptr<engine::Engine> make_head_engine(const model::Model& head, const engine::Engine& engine,
                                                 const RuntimeOptions& options) {
    engine::EngineOptions made = options.draft;
    made.rope = options.engine.rope;
    if (made.threads == 0) made.threads = options.engine.threads;
    try {
        std::unique_ptr<engine::Engine> head_engine = engine::make_mtp_engine(head, engine.traits(), made);
        log::info("MTP head: {}", head.path().string());
        return head_engine;
    } catch (const Error& error) {
        if (error.kind() != ErrorKind::unsupported) throw;
        log::warning("--spec-type draft-mtp has no effect, as {}", error.what());
        return nullptr;
    }
}

std::unique_ptr<engine::Engine> make_draft_engine(const model::Model& model, const model::Model* draft,
                                                  const engine::Engine& engine,
                                                  const RuntimeOptions& options) {
    if (options.drafts_with_mtp || (draft != nullptr && model::is_only_mtp_head(*draft)))
        return make_head_engine(draft != nullptr ? *draft : model, engine, options);
    if (draft == nullptr) return nullptr;
    log::info("draft model: {}", draft->path().string());
    engine::EngineOptions made = options.draft;
    made.kernels = options.engine.kernels;
    made.context = engine.traits().context;
    made.batch = engine_options(options).batch;
    made.slots = engine.traits().slots;
    if (made.threads == 0) made.threads = options.engine.threads;
    return engine::make_engine(*draft, made, checks_folder(options));
}

/// The weights that a draft engine's state is computed from.
std::vector<PinnedFile*> draft_files(const model::Model& model, const model::Model* draft,
                                     const engine::Engine& draft_engine) {
    std::vector<PinnedFile*> files;
    if (draft_engine.traits().is_mtp_head) files.append_range(model.files());
    if (draft != nullptr) files.append_range(draft->files());
    return files;
}

uint64_t host_weight_bytes(const model::Model* model) {
    return model == nullptr || model->is_on_device() ? 0 : model->weight_bytes();
}

void log_memory(const MemoryLimit& limit, const scheduler::EngineProperties& properties,
                const RuntimeOptions& options) {
    if (limit.bytes == scheduler::MemoryBudget::kUnlimited) return;
    log::info("memory: {} allows {} MiB, of which {} MiB is for state, and at most {} MiB for idle state",
              limit.origin, limit.bytes / kMiB, properties.state_budget / kMiB, properties.ram_budget / kMiB);
    if (!properties.is_context_limited_by_memory) return;
    const bool can_quantize = options.engine.key_type == engine::KvType::f16;
    const std::string message =
        fmt::format("memory limits a request to {} tokens: for more, allow more{}", properties.context,
                    can_quantize ? " or use -ctk q8_0 -ctv q8_0" : "");
    options.engine.context > properties.context ? log::warning("{}", message) : log::info("{}", message);
}

}  // namespace

uint64_t budget_bytes(int64_t mib) {
    constexpr uint64_t kUnlimited = std::numeric_limits<int64_t>::max();
    return mib < 0 ? kUnlimited : std::min(static_cast<uint64_t>(mib), kUnlimited / kMiB) * kMiB;
}

Key weights_key(std::span<PinnedFile* const> files) {
    Hasher hasher;
    for (PinnedFile* file : files) hasher.value(file->digest());
    return hasher.finish();
}

DigestCache digests_for(const RuntimeOptions& options) {
    const bool may_write = options.uses_cache_folder() || options.cache_weights_mib.value_or(0) != 0;
    return may_write ? disk::digest_cache(options.cache_folder()) : DigestCache();
}

std::unique_ptr<model::Projector> load_projector(const model::Model& model, const fs::path& file,
                                                 const RuntimeOptions& options) {
    model::ProjectorOptions made = options.projector;
    made.file = file;
    made.threads = options.engine.threads;
    made.uses_llama_kernels = options.engine.kernels == engine::Kernels::llama;
    return model::load_projector(model, made, weights_key(std::array{&model.pin(file)}));
}

struct Runtime::Parts {
    Parts(const model::Model& model, const model::Model* draft, model::Projector* projector,
          const RuntimeOptions& options)
        : engine(engine::make_engine(model, engine_options(options, projector), checks_folder(options))),
          disk_cache(open_disk_cache(model.files(), *engine, options)),
          draft_engine(make_draft_engine(model, draft, *engine, options)),
          draft_disk_cache(
              draft_engine ? open_disk_cache(draft_files(model, draft, *draft_engine), *draft_engine, options)
                           : nullptr) {}

    std::unique_ptr<engine::Engine> engine;
    std::unique_ptr<disk::DiskCache> disk_cache;
    std::unique_ptr<engine::Engine> draft_engine;
    std::unique_ptr<disk::DiskCache>
        draft_disk_cache;  ///< In the same folder, and so within the same budget.
};

Runtime::Runtime(const model::Model& model, const model::Model* draft, model::Projector* projector,
                 const RuntimeOptions& options) {
    if (model.loading().maps) {
        keep_packed_weights(model, options);
        if (draft != nullptr) keep_packed_weights(*draft, options);
    }
    if (!options.embeds || engine::generates_text(model))
        parts_ = std::make_unique<Parts>(model, draft, projector, options);
    if (options.embeds) {
        engine::EmbeddingOptions embedding = options.embedding;
        embedding.projector = projector;
        embeddings_ = std::make_unique<scheduler::EmbeddingQueue>(
            engine::make_embedder(model, engine_options(options, projector), embedding));
    }
    // This comes last, so that all else that the model needs is in memory, and can be measured.
    const uint64_t host_weights = host_weight_bytes(&model) + host_weight_bytes(draft);
    if (const std::shared_ptr<SharedMemory>& shared = options.shared_memory)
        fixed_memory_ = {shared->budget(),
                         shared->cost_of_load(host_weights, computes_from_mapping(model, options))};
    if (generates()) {
        start_scheduler(model, host_weights, projector, options);
    } else {
        scheduler_ = scheduler::make_encoder_only_client(embeddings_->traits(), options.scheduler);
    }
}

Runtime::~Runtime() = default;

void Runtime::start_scheduler(const model::Model& model, uint64_t host_weights, model::Projector* projector,
                              const RuntimeOptions& options) {
    scheduler::SchedulerOptions made = options.scheduler;
    MemoryLimit limit;
    uint64_t room = 0;
    if (const std::shared_ptr<SharedMemory>& shared = options.shared_memory) {
        limit = shared->limit();
        room = shared->room() - fixed_memory_.bytes();
        made.memory = shared->budget();
    } else {
        release_free_heap();
        const ProcessMemory process = ProcessMemory::read();
        const MemoryLimit ram = ram_limit(options.memory_limit_mib);
        limit = tightest_limit(ram, process);
        room = state_room(ram.bytes, process, host_weights);
        made.memory = std::make_shared<scheduler::MemoryBudget>(limit.bytes);
        fixed_memory_ = {made.memory, limit.bytes - room};
    }
    made.state_bytes = room;
    made.ram_bytes = ram_budget(options, limit.bytes, room);
    made.connection_bytes = kConnectionBytes;
    made.projector = projector;
    made.weights = [&model] { return weights_key(model.files()); };
    scheduler_ = std::make_unique<scheduler::EngineLoop>(
        *parts_->engine, parts_->disk_cache.get(), made,
        scheduler::DraftModel{.engine = parts_->draft_engine.get(),
                              .disk_cache = parts_->draft_disk_cache.get()});
    log_memory(limit, scheduler_->properties(), options);
}

bool Runtime::runs_mtp_head() const {
    return generates() && parts_->draft_engine && parts_->draft_engine->traits().is_mtp_head;
}

bool Runtime::needs_checkpoints() const {
    return generates() && parts_->engine->kv_pool().shape().needs_checkpoints();
}

}  // namespace reprise::app
