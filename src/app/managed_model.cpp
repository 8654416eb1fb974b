#include "app/managed_model.h"

#include <malloc.h>

#include <chrono>
#include <thread>
#include <utility>

#include "base/error.h"
#include "base/log.h"
#include "cache/disk/folder.h"
#include "scheduler/adapter_scales.h"

namespace reprise::cli {
namespace {

/// A cancelled request ends only with its batch, which reads the weights.
void wait_until_idle(const scheduler::EngineClient& scheduler) {
    for (scheduler::SchedulerStats usage = scheduler.usage(); usage.active + usage.waiting > 0;
         usage = scheduler.usage())
        std::this_thread::sleep_for(std::chrono::milliseconds(10));
}

bool uses_cache_folder(const RuntimeOptions& options) {
    return options.cache_disk_mib != 0 && options.scheduler.checkpoints.max_pins > 0;
}

}  // namespace

ServedModel::Parts::Parts(const Options& options, ModelFiles& files, documents::DocumentStore& documents,
                          disk::RequestLog& request_log)
    : loaded(options, files),
      backend{.model = loaded.model,
              .chat_template = loaded.chat_template,
              .scheduler = loaded.runtime.scheduler(),
              .embeddings = loaded.runtime.embeddings(),
              .documents = documents,
              .prefixes = prefixes,
              .request_log = request_log,
              .cache_folder = options.runtime.store / "cache",
              .model_name = loaded.name,
              .defaults = options.defaults,
              .slot_folder = options.slot_folder,
              .serves_metrics = options.metrics,
              .lists_slots = options.lists_slots,
              .serves_page = options.listening.serves_page,
              .aliases = options.aliases,
              .tags = options.tags,
              .projector = loaded.projector.get(),
              .images = options.images},
      watch(documents.watch([this](const Invalidation& invalidation) {
          backend.scheduler.forget_document(invalidation);
          backend.request_log.forget_texts(invalidation.tenant);
      })) {}

ServedModel::ServedModel(Options options, documents::DocumentStore& documents)
    : options_(std::move(options)),
      documents_(documents),
      request_log_(options_.runtime.store / "cache", /*persists=*/uses_cache_folder(options_.runtime)),
      files_{.pinned = std::make_shared<PinnedFiles>(
                 uses_cache_folder(options_.runtime) ? disk::digest_cache(options_.runtime.store / "cache")
                                                     : DigestCache())} {}

const server::Backend& ServedModel::load() {
    if (was_loaded_) log::info("waking the model");
    if (parts_) {
        if (has_released_weights_) parts_->loaded.model.restore_weights();
        has_released_weights_ = false;
        return parts_->backend;
    }
    const Parts& parts = load_parts();
    for (const auto& [tenant, scales] : scales_) parts.backend.scheduler.adapters().set(tenant, scales);
    if (!std::exchange(was_loaded_, true) && options_.command == Command::serve) introduce(parts);
    return parts.backend;
}

/// Loading stores no state, so if a file changes meanwhile it can simply be done again.
const ServedModel::Parts& ServedModel::load_parts() {
    constexpr int kMaxTries = 3;
    for (int tries = 1;; ++tries) {
        try {
            const Parts* parts = nullptr;
            files_.pinned->read([&] { parts = &parts_.emplace(options_, files_, documents_, request_log_); });
            return *parts;
        } catch (const FileChanged& change) {
            parts_.reset();
            if (tries == kMaxTries) throw;
            log::debug("loading the model again: {}", change.what());
            // Until the model has answered anything, whatever its files hold will do.
            if (!was_loaded_) files_.pinned->repin();
        }
    }
}

void ServedModel::unload() {
    if (!parts_) return;
    try {
        files_.pinned->verify();
    } catch (const Error& error) {
        log::warning("the model stays in memory, as it could not be loaded again: {}", error.what());
        return;
    }
    scheduler::EngineClient& scheduler = parts_->backend.scheduler;
    if (sleeps_lightly_) {
        wait_until_idle(scheduler);
        parts_->loaded.model.release_weights();
        has_released_weights_ = true;
    } else {
        scales_ = scheduler.adapters().chosen();
        parts_.reset();
    }
    malloc_trim(0);
}

void ServedModel::introduce(const Parts& parts) {
    const LoadedModel& loaded = parts.loaded;
    options_.model = loaded.choice;  // Another process may change which was used last.
    options_.given.clear();          // Their warnings have been given.
    try {
        loaded.chat_template.require_usable();
    } catch (const Error& unknown) {
        log::warning("chat requests will be refused, because {}", unknown.what());
    }
    const scheduler::EngineProperties properties = parts.backend.scheduler.properties();
    const RuntimeOptions& runtime = options_.runtime;
    const bool is_only_in_ram =
        loaded.runtime.generates() && runtime.cache_disk_mib == 0 && runtime.cache_ram_mib != 0;
    sleeps_lightly_ = is_only_in_ram && properties.engine == "exact";
    if (options_.residence.sleeps_after && is_only_in_ram && !sleeps_lightly_)
        log::warning("the library engine's cache will be lost in each sleep, as --cache-disk is 0");
    log::info("serving {} with a context of {} tokens; the store is {}", loaded.name, properties.context,
              runtime.store.string());
}

}  // namespace reprise::cli
