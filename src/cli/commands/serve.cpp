#include <chrono>
#include <cstdlib>
#include <thread>

#include "base/log.h"
#include "base/os/file.h"
#include "cli/commands/commands.h"
#include "app/managed_model.h"
#include "cli/signals.h"
#include "server/http/server.h"
#include "app/model_manager.h"

namespace reprise::cli {
namespace {

/// How long clients have to take their last replies, once the state is written.
constexpr std::chrono::seconds kShutdownGrace{1};

/// Loading a model can take minutes, at start-up or after a sleep, and cannot be interrupted. There is no
/// state to write meanwhile, so a stop signal ends the process on the spot.
class AbandonableLoader final : public server::Loader {
public:
    AbandonableLoader(server::Loader& loader, server::Server& server) : loader_(loader), server_(server) {}

    const server::Backend& load() override {
        const std::jthread watcher = watch_for_stop_signal([this] {
            server_.stop_listening();
            std::_Exit(EXIT_SUCCESS);
        });
        return loader_.load();
    }

    void unload() override { loader_.unload(); }

private:
    server::Loader& loader_;
    server::Server& server_;
};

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
    // What can fail at once comes before the model, which may take minutes to download.
    server::Server server(options.listening);
    documents::DocumentStore documents(options.runtime.store, options.runtime.remote);
    if (!options.slot_folder.empty()) make_private_directory(options.slot_folder);
    ServedModel model(options, documents);
    AbandonableLoader loader(model, server);
    server::ModelManager residence(loader, options.residence);

    server.open(residence);
    log::info("listening on {}", server.url());

    wait_for_stop_signal();
    residence.stop();  // Writes the state out before it waits for any client.
    exit_after(kShutdownGrace);
    server.close();
    return EXIT_SUCCESS;
}

}  // namespace reprise::cli
