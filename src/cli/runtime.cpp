#include "cli/runtime.h"

#include <algorithm>
#include <array>
#include <limits>

#include "base/log.h"
#include "base/os/machine.h"
#include "base/os/pinned_file.h"
#include "engine/engines.h"
#include "cache/remote/tier.h"
#include "scheduler/embedding_queue.h"
#include "scheduler/no_generation.h"
#include "scheduler/engine_loop.h"
#include "cache/disk/disk_cache.h"

namespace reprise::cli {
namespace {

namespace fs = std::filesystem;

uint64_t to_bytes(int64_t mib) {
    constexpr uint64_t kUnlimited = std::numeric_limits<int64_t>::max();
    return mib < 0 ? kUnlimited : std::min(static_cast<uint64_t>(mib), kUnlimited / kMiB) * kMiB;
}

uint64_t ram_budget(const RuntimeOptions& options) {
    return options.cache_ram_mib ? to_bytes(*options.cache_ram_mib)
                                 : std::min(8192 * kMiB, memory_bytes() / 4);
}

uint64_t disk_budget(const RuntimeOptions& options, const fs::path& folder) {
    if (options.cache_disk_mib) return to_bytes(*options.cache_disk_mib);
    // What the cache holds already counts as free, or its budget would shrink as it fills.
    uint64_t held = 0;
    store::Folder(folder).attempt([&](store::Index& index) { held = index.charged_bytes(); });
    std::error_code error;
    const fs::space_info space = fs::space(folder, error);
    return std::min(20480 * kMiB, ((error ? 0 : space.available) + held) / 4);
}

Key weights_key(std::span<PinnedFile* const> files) {
    Hasher hasher;
    for (PinnedFile* file : files) hasher.value(file->digest());
    return hasher.finish();
}

std::unique_ptr<store::Archive> open_archive(const engine::Model& model, engine::Engine& engine,
                                             const RuntimeOptions& options) {
    if (options.scheduler.checkpoints.most_pins == 0) return nullptr;
    const fs::path folder = options.store / "cache";
    const store::DiskLimits limits{.bytes = disk_budget(options, folder),
                                   .checkpoints_on_path = options.scheduler.checkpoints.most_on_path,
                                   .pins = options.scheduler.checkpoints.most_pins};
    if (limits.bytes == 0 && !options.remote) return nullptr;
    const Key key = Hasher()
                        .value(weights_key(model.files()))
                        .text(engine.traits().settings)
                        .text(engine.traits().build)
                        .finish();
    return std::make_unique<store::Archive>(
        folder, limits, key, engine.memory(),
        options.remote ? remote::make_tier(options.remote, engine.memory()) : nullptr);
}

engine::Options engine_options(const RuntimeOptions& options, const engine::Projector* projector = nullptr) {
    engine::Options made = options.engine;
    made.batch = std::min(made.batch, options.batch_limit);
    if (projector != nullptr) made.joint_rows = projector->joint_rows();
    return made;
}

std::unique_ptr<engine::Engine> make_draft_engine(const engine::Model* draft, const engine::Engine& engine,
                                                  const RuntimeOptions& options) {
    if (draft == nullptr) return nullptr;
    log::info("draft model: {}", draft->path().string());
    engine::Options made = options.draft;
    made.kernels = options.engine.kernels;
    made.context = engine.traits().context;
    made.batch = engine_options(options).batch;
    made.slots = engine.traits().slots;
    if (made.threads == 0) made.threads = options.engine.threads;
    return engine::make_engine(*draft, made);
}

scheduler::Options scheduler_options(const engine::Model& model, engine::Projector* projector,
                                     const RuntimeOptions& options) {
    scheduler::Options made = options.scheduler;
    made.projector = projector;
    made.ram_bytes = ram_budget(options);
    made.weights = [&model] { return weights_key(model.files()); };
    return made;
}

}  // namespace

std::unique_ptr<engine::Projector> load_projector(const engine::Model& model, const fs::path& file,
                                                  const RuntimeOptions& options) {
    engine::ProjectorOptions made = options.projector;
    made.file = file;
    made.threads = options.engine.threads;
    made.uses_llama_kernels = options.engine.kernels == engine::Kernels::library;
    return engine::load_projector(model, made, weights_key(std::array{&model.pin(file)}));
}

struct Runtime::Parts {
    Parts(const engine::Model& model, const engine::Model* draft, engine::Projector* projector,
          const RuntimeOptions& options)
        : engine(engine::make_engine(model, engine_options(options, projector))),
          archive(open_archive(model, *engine, options)),
          draft_engine(make_draft_engine(draft, *engine, options)),
          draft_archive(draft == nullptr ? nullptr : open_archive(*draft, *draft_engine, options)),
          scheduler(*engine, archive.get(), scheduler_options(model, projector, options),
                    {.engine = draft_engine.get(), .archive = draft_archive.get()}) {}

    std::unique_ptr<engine::Engine> engine;
    std::unique_ptr<store::Archive> archive;
    std::unique_ptr<engine::Engine> draft_engine;
    std::unique_ptr<store::Archive> draft_archive;  ///< In the same folder, and so within the same budget.
    scheduler::Scheduler scheduler;
};

Runtime::Runtime(const engine::Model& model, const engine::Model* draft, engine::Projector* projector,
                 const RuntimeOptions& options) {
    if (!options.embeds || engine::generates_text(model))
        parts_ = std::make_unique<Parts>(model, draft, projector, options);
    if (!options.embeds) return;
    engine::EmbeddingOptions embedding = options.embedding;
    embedding.projector = projector;
    embeddings_ = std::make_unique<scheduler::EmbeddingQueue>(
        engine::make_embedder(model, engine_options(options, projector), embedding));
    if (!generates()) stand_in_ = scheduler::make_no_generation(embeddings_->traits(), options.scheduler);
}

Runtime::~Runtime() = default;

scheduler::Service& Runtime::scheduler() const {
    if (parts_ != nullptr) return parts_->scheduler;
    return *stand_in_;
}

bool Runtime::needs_checkpoints() const {
    return generates() && parts_->engine->memory().shape().needs_checkpoints();
}

}  // namespace reprise::cli
