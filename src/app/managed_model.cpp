#include "app/managed_model.h"

#include <malloc.h>

#include <chrono>
#include <thread>
#include <utility>

#include "app/request_log.h"
#include "base/error.h"
#include "base/log.h"
#include "scheduler/adapter_scales.h"
#include "scheduler/embedding_queue.h"

namespace reprise::app {
namespace {

/// A cancelled request ends only with its batch, which is still reading the weights.
void wait_for_last_batch(const scheduler::EngineClient& scheduler) {
    for (scheduler::SchedulerStats stats = scheduler.stats(); stats.active + stats.waiting > 0;
         stats = scheduler.stats())
        std::this_thread::sleep_for(std::chrono::milliseconds(10));
}

}  // namespace

ManagedModel::ManagedModel(ModelOptions options, documents::DocumentStore& documents, RequestLog& request_log)
    : options_(std::move(options)),
      documents_(documents),
      request_log_(request_log),
      files_{.pinned = std::make_shared<PinnedFiles>(digests_for(options_.runtime))} {}

const LoadedModel& ManagedModel::load() {
    if (was_loaded_) log::info("waking the model");
    if (loaded_) {
        if (has_released_weights_) loaded_->model.restore_weights();
        has_released_weights_ = false;
        return *loaded_;
    }
    const LoadedModel& loaded = load_unchanged_files();
    subscription_ = documents_.watch([this, &loaded](const Invalidation& invalidation) {
        loaded.scheduler.forget_document(invalidation);
        request_log_.forget_texts(invalidation.tenant);
    });
    for (const auto& [tenant, scales] : lora_scales_) loaded.scheduler.adapters().set(tenant, scales);

    was_loaded_ = true;
    options_.model = loaded.choice;  // Another process may change which model was used last.
    const RuntimeOptions& runtime = options_.runtime;
    is_only_in_ram_ = loaded.runtime.generates() && runtime.cache_disk_mib == 0 && runtime.cache_ram_mib != 0;
    keeps_engine_ = is_only_in_ram_ && loaded.scheduler.properties().engine == "exact";
    return loaded;
}

/// Loading stores no state, so if a file changes meanwhile it can simply start again.
const LoadedModel& ManagedModel::load_unchanged_files() {
    constexpr int kMaxAttempts = 3;
    for (int attempt = 1;; ++attempt) {
        try {
            files_.pinned->read([&] { loaded_ = LoadedModel::load(options_, files_); });
            return *loaded_;
        } catch (const FileChanged& change) {
            loaded_.reset();
            if (attempt == kMaxAttempts) throw;
            log::debug("loading the model again: {}", change.what());
            // Before the first load has succeeded, no result depends on the old bytes.
            if (!was_loaded_) files_.pinned->repin();
        }
    }
}

void ManagedModel::unload() {
    if (!loaded_) return;
    try {
        files_.pinned->verify();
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
        subscription_.reset();
        loaded_.reset();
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
