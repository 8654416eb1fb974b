#include "app/models/managed_model.h"

#include <malloc.h>

#include <algorithm>
#include <chrono>
#include <thread>
#include <utility>

#include "app/devices/planner.h"
#include "app/models/trial_load.h"
#include "app/shared_memory.h"
#include "base/error.h"
#include "base/log.h"
#include "base/os/machine.h"
#include "scheduler/adapter_scales.h"
#include "scheduler/embedding_queue.h"

namespace reprise::app {
namespace {

/// The part of the progress that a download or an import stands for.
constexpr double kDownloadPart = 0.8;

/// Until a model has been measured, it is taken to need its files' size, and one part in this many more.
constexpr uint64_t kOverheadParts = 8;

std::optional<File::Stamp> stamp_if_readable(const std::filesystem::path& path) try {
    return File::open(path).stamp();
} catch (const Error&) {
    return std::nullopt;  // Loading it will say why.
}

/// A cancelled request ends only with its batch, which is still reading the weights.
void wait_for_last_batch(const scheduler::EngineClient& scheduler) {
    for (scheduler::SchedulerStats stats = scheduler.stats(); stats.active + stats.waiting > 0;
         stats = scheduler.stats())
        std::this_thread::sleep_for(std::chrono::milliseconds(10));
}

}  // namespace

ManagedModel::ManagedModel(ModelOptions options, documents::DocumentStore& documents)
    : given_options_(std::move(options)), options_(given_options_), documents_(documents) {
    close_files();
}

void ManagedModel::close_files() {
    files_.pinned = std::make_shared<PinnedFiles>(digests_for(options_.runtime));
}

void ManagedModel::prepare(const OnProgress& on_progress) {
    options_ = given_options_;
    ModelOptions watched = options_;
    watched.watch_download = [&] {
        return [&](const hub::HubProgress& progress) {
            prepared_part_ = kDownloadPart;
            on_progress(kDownloadPart * static_cast<double>(progress.done) /
                        static_cast<double>(std::max<uint64_t>({progress.total, progress.done, 1})));
        };
    };
    files_ = {};
    close_files();
    const ModelPaths paths = resolve_paths(watched, files_);
    tried_stamp_ = stamp_if_readable(paths.model);
    const Trial trial = trial_load(paths.model, options_);

    RuntimeOptions& runtime = options_.runtime;
    runtime.embeds |= trial.role != ModelRole::generates;
    if (trial.role == ModelRole::reranks && !runtime.embedding.pooling)
        runtime.embedding.pooling = engine::Pooling::rank;
    gpus_ = model::choose_gpus(options_.placement, options_.loading.spread);
    file_bytes_ = trial.weight_bytes + size_of_file(paths.draft) + size_of_file(paths.projector);
    memory_bytes_ = (gpus_.empty() ? file_bytes_ : 0) + file_bytes_ / kOverheadParts;
}

bool ManagedModel::has_changed_since_trial() const {
    return !files_.model || stamp_if_readable(*files_.model) != tried_stamp_;
}

bool ManagedModel::fits_free_gpu_memory() const {
    uint64_t free_bytes = 0;
    for (const model::Gpu& gpu : model::list_gpus()) {
        if (std::ranges::contains(gpus_, gpu.handle, &model::Gpu::handle)) free_bytes += gpu.free_bytes;
    }
    const uint64_t needed = file_bytes_ + file_bytes_ / kOverheadParts + FitOptions::kDefaultMarginMib * kMiB;
    return gpus_.empty() || needed <= free_bytes;
}

const LoadedModel& ManagedModel::load(const OnProgress& on_progress) {
    if (was_loaded_ && !is_one_of_many()) log::info("waking the model");
    if (loaded_) {
        if (has_released_weights_) loaded_->model.restore_weights();
        has_released_weights_ = false;
        return *loaded_;
    }
    const LoadedModel& loaded =
        load_unchanged_files([&, before = std::exchange(prepared_part_, 0)](double part) {
            on_progress(before + (1 - before) * part);
        });
    memory_bytes_ = loaded.runtime.memory_bytes();
    subscription_ = documents_.watch(
        [&loaded](const Invalidation& invalidation) { loaded.scheduler.forget_document(invalidation); });
    for (const auto& [tenant, scales] : lora_scales_) loaded.scheduler.adapters().set(tenant, scales);

    was_loaded_ = true;
    options_.model = loaded.choice;  // Another process may change which model was used last.
    const RuntimeOptions& runtime = options_.runtime;
    is_only_in_ram_ = loaded.runtime.generates() && runtime.cache_disk_mib == 0 && runtime.cache_ram_mib != 0;
    keeps_engine_ = is_only_in_ram_ && !is_one_of_many() && loaded.scheduler.properties().engine == "exact";
    return loaded;
}

/// Loading stores no state, so if a file changes meanwhile it can simply start again.
const LoadedModel& ManagedModel::load_unchanged_files(const OnProgress& on_progress) {
    constexpr int kMaxAttempts = 3;
    for (int attempt = 1;; ++attempt) {
        try {
            if (is_one_of_many()) options_.runtime.shared_memory->begin_load();
            files_.pinned->read([&] { loaded_ = LoadedModel::load(options_, files_, on_progress); });
            return *loaded_;
        } catch (const FileChanged& change) {
            loaded_.reset();
            if (attempt == kMaxAttempts) throw;
            log::debug("loading the model again: {}", change.what());
            // Before the first load has succeeded, no result depends on the old bytes.
            if (!was_loaded_ || is_one_of_many()) files_.pinned->repin();
        }
    }
}

void ManagedModel::unload() {
    if (!loaded_) return;
    try {
        if (!is_one_of_many()) files_.pinned->verify();
    } catch (const Error& error) {
        log::warning("the model stays in memory, as it could not be loaded again: {}", error.what());
        return;
    }
    if (keeps_engine_) {
        wait_for_last_batch(loaded_->scheduler);
        loaded_->model.release_weights();
        has_released_weights_ = true;
    } else {
        lora_scales_ = loaded_->scheduler.adapters().chosen();
        stop();  // It writes the state out, and must hear of deletions until then.
        subscription_.reset();
        loaded_.reset();
        if (is_one_of_many()) close_files();
    }
    malloc_trim(0);
}

void ManagedModel::stop() {
    if (!loaded_) return;
    if (loaded_->embeddings != nullptr) loaded_->embeddings->stop();
    loaded_->scheduler.stop();
}

ModelStatus ManagedModel::status_of(const LoadedModel& loaded) const {
    const model::Model& model = loaded.model;
    const model::Vocabulary& vocabulary = model.vocabulary();
    const auto spelling = [&](std::optional<Token> token) {
        return token ? vocabulary.piece(*token, /*special=*/true) : "";
    };
    const scheduler::SchedulerStats stats = loaded.scheduler.stats();
    return {.name = loaded.name,
            .aliases = options_.aliases,
            .tags = options_.tags,
            .loaded_at = loaded.loaded_at,
            .path = model.path(),
            .architecture = model.architecture(),
            .trained_context = model.trained_context(),
            .embedding_size = model.embedding_size(),
            .parameter_count = model.parameter_count(),
            .weight_bytes = model.weight_bytes(),
            .embeds = loaded.embeddings != nullptr,
            .takes_images = loaded.projector != nullptr,
            .media_marker = loaded.images.marker,
            .chat_template = loaded.chat_template.source(),
            .vocabulary_type = vocabulary.type(),
            .vocabulary_size = vocabulary.size(),
            .bos_token = spelling(vocabulary.bos()),
            .eos_token = spelling(vocabulary.eos()),
            .end_tokens = {std::from_range, vocabulary.end_tokens()},
            .defaults = loaded.defaults,
            .engine = loaded.scheduler.properties(),
            .stats = loaded.embeddings == nullptr ? stats : loaded.embeddings->added_to(stats)};
}

}  // namespace reprise::app
