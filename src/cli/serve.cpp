#include <cstdlib>
#include <optional>

#include "api/document_prefixes.h"
#include "api/idle_reader.h"
#include "api/server.h"
#include "cli/commands.h"
#include "cli/loaded_model.h"
#include "cli/signals.h"
#include "core/error.h"
#include "core/file.h"
#include "core/log.h"
#include "scheduler/embedding_queue.h"

namespace reprise::cli {

int serve(const Options& options) {
    if (!options.verbose) log::set_level(log::Level::info);

    // What can fail at once comes before the model, which may take minutes to download.
    api::Server server(options.host, options.port);
    documents::Library documents(options.runtime.store);
    if (!options.slot_folder.empty()) make_private_directory(options.slot_folder);
    const LoadedModel loaded(options);
    try {
        loaded.chat_template.require_usable();
    } catch (const Error& unknown) {
        log::warning("chat requests will be refused, because {}", unknown.what());
    }

    api::DocumentPrefixes prefixes;
    const api::Backend backend{.model = loaded.model,
                               .chat_template = loaded.chat_template,
                               .scheduler = loaded.runtime.scheduler(),
                               .embeddings = loaded.runtime.embeddings(),
                               .documents = documents,
                               .prefixes = prefixes,
                               .model_name = loaded.name,
                               .defaults = options.defaults,
                               .slot_folder = options.slot_folder,
                               .serves_metrics = options.metrics};
    log::info("serving {} with a context of {} tokens; the store is {}", loaded.name,
              backend.scheduler.properties().context, options.runtime.store.string());
    catch_stop_signals();
    server.open(backend);
    log::info("listening on {}", server.url());
    std::optional<api::IdleReader> idle_reader;
    if (options.reads_when_idle) idle_reader.emplace(backend);

    wait_for_stop_signal();
    if (backend.embeddings != nullptr) backend.embeddings->stop();
    backend.scheduler.stop();
    server.close();
    return EXIT_SUCCESS;
}

}  // namespace reprise::cli
