#include <cstdlib>

#include "api/residence.h"
#include "api/server.h"
#include "cli/commands.h"
#include "cli/served_model.h"
#include "cli/signals.h"
#include "core/file.h"
#include "core/log.h"

namespace reprise::cli {

int run_serve(const Options& options) {
    // What can fail at once comes before the model, which may take minutes to download.
    api::Server server(options.listening);
    documents::Library documents(options.runtime.store, options.runtime.remote);
    if (!options.slot_folder.empty()) make_private_directory(options.slot_folder);
    ServedModel model(options, documents);
    api::Residence residence(model, options.residence);

    catch_stop_signals();
    server.open(residence);
    log::info("listening on {}", server.url());

    wait_for_stop_signal();
    residence.stop();
    server.close();
    return EXIT_SUCCESS;
}

}  // namespace reprise::cli
