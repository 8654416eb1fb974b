#include <chrono>
#include <cstdlib>
#include <thread>

#include "app/models/model_manager.h"
#include "base/log.h"
#include "cli/commands/commands.h"
#include "cli/model_setup.h"
#include "cli/models/catalog.h"
#include "cli/signals.h"
#include "server/http/server.h"

namespace reprise::cli {
namespace {

/// How long clients have to take their last replies, once the state is written.
constexpr std::chrono::seconds kShutdownGrace{1};

/// A search does not wait for more vectors than this. They are computed in the background.
constexpr size_t kMaxAwaitedVectors = 256;

/// Loading a model at start-up can take minutes, and cannot be interrupted. There is no
/// state to write meanwhile, so while the result lives, a stop signal ends the process at once.
std::shared_ptr<void> exit_on_stop_signal(server::Server& server) {
    return std::make_shared<std::jthread>(watch_for_stop_signal([&server] {
        server.stop_listening();
        std::_Exit(EXIT_SUCCESS);
    }));
}

app::SearchOptions search_options(const Options& options) {
    app::SearchOptions search = options.search;
    search.max_awaited_vectors = kMaxAwaitedVectors;
    return search;
}

void announce_many(const app::ModelManager& models, const Options& options) {
    if (options.runtime.cache_disk_mib == 0 && !options.runtime.remote)
        log::warning("a model's cache will be lost when it is unloaded, as --cache-disk is 0");
    log::info("serving {} models, each loaded when it is needed; the store is {}", models.list().size(),
              options.runtime.store.string());
}

void announce(const app::LoadedModel& loaded, const Options& options) {
    if (!options.model)
        log::info("no model is named, so the last one is served; --models-max N would serve all");
    warn_of_unused_flags(options, loaded);
    try {
        loaded.chat_template.require_usable();
    } catch (const Error& unusable) {
        log::warning("chat requests will be refused, because {}", unusable.what());
    }
    log::info("serving {} with a context of {} tokens; the store is {}", loaded.name,
              loaded.scheduler.properties().context, options.runtime.store.string());
}

/// Ends the process after `delay`, unless it has ended by then. A client can hold a thread for as long as it
/// likes, by trickling bytes or with work that cannot be interrupted. That thread has acknowledged nothing,
/// and the store is made to survive a kill.
void exit_after(std::chrono::seconds delay) {
    std::thread([delay] {
        std::this_thread::sleep_for(delay);
        std::_Exit(EXIT_SUCCESS);
    }).detach();
}

}  // namespace

int run_serve(const Options& options) {
    catch_stop_signals();
    // Do the steps that can fail at once before loading the model, which may take minutes to download.
    server::Server server(options.listening, options.features);
    app::CacheService cache(options.runtime, options.runtime.uses_cache_folder());
    app::DocumentService documents(options.runtime.store, options.runtime.remote, cache.request_log());
    std::optional<app::SlotFiles> slot_files;
    if (!options.slot_folder.empty()) slot_files.emplace(options.slot_folder);

    std::shared_ptr<void> guard = exit_on_stop_signal(server);
    app::SearchService search(search_options(options), model_options(options), documents.store());
    app::ModelManagerOptions manager = options.manager;
    if (serves_many(options)) manager.scan = catalog_scanner(options);
    app::ModelManager models(model_options(options), std::move(manager), documents.store(),
                             cache.request_log());
    guard.reset();
    if (models.serves_many()) {
        documents.claim_for([&models] { return models.acquire_loaded(); });
        announce_many(models, options);
    } else {
        announce(*models.acquire(/*name=*/""), options);
    }

    app::Downloads downloads(models, options.runtime.store);
    const server::Services services{.models = models,
                                    .downloads = downloads,
                                    .documents = documents,
                                    .cache = cache,
                                    .search = search,
                                    .slot_files = slot_files ? &*slot_files : nullptr,
                                    .features = options.features};
    server.open(services);
    log::info("listening on {}", server.url());
    std::jthread indexer = search.keep_indexing([&models] { return models.is_idle(); });

    wait_for_stop_signal();
    indexer.request_stop();
    downloads.stop();
    models.stop();  // Writes the state out before it waits for any client.
    exit_after(kShutdownGrace);
    server.close();
    return EXIT_SUCCESS;
}

}  // namespace reprise::cli
