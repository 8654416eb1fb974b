#include "app/check/check.h"

#include <unistd.h>

#include <cstdlib>
#include <memory>
#include <thread>

#include "base/error.h"
#include "cli/commands/check_report.h"
#include "cli/commands/commands.h"
#include "cli/exit_status.h"
#include "cli/model_setup.h"
#include "cli/signals.h"
#include "cli/terminal/progress_bar.h"
#include "cli/terminal/terminal.h"

namespace reprise::cli {
namespace {

/// A load cannot be interrupted, so while the result lives, a stop signal ends the process at once.
std::shared_ptr<void> leave_on_stop_signal(const check::ScratchStore& store) {
    return std::make_shared<std::jthread>(watch_for_stop_signal([&store] {
        store.remove();
        std::_Exit(status_after_signal());
    }));
}

check::Report check_with_progress(const Options& options) {
    const check::ScratchStore store(options.runtime.store);
    ProgressBar bar(ProgressBar::Unit::steps);
    return check::check_model(
        model_options(options), store,
        {.still_wanted = [] { return stop_signal() == 0; },
         .guard_load =
             [&](bool is_first) {
                 bar.clear();  // A load has warnings and a bar of its own.
                 if (isatty(STDERR_FILENO) != 0)
                     remark(is_first ? "Loading the model."
                                     : "Loading it again, with nothing cached in RAM.");
                 return leave_on_stop_signal(store);
             },
         .on_loaded = [&](const app::LoadedModel& loaded) { warn_of_unused_flags(options, loaded); },
         .on_step = [&](std::string_view step, size_t done,
                        size_t total) { bar.update(step, done, total); }});
}

}  // namespace

int run_check(const Options& options) try {
    catch_stop_signals();
    const check::Report report = check_with_progress(options);
    options.client.json ? print_report_json(report) : print_report(report);
    return report.count(check::Trial::Status::failed) == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
} catch (const Error&) {
    if (stop_signal() == 0) throw;
    return status_after_signal();
}

}  // namespace reprise::cli
