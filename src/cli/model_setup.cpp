#include "cli/model_setup.h"

#include <memory>

#include "cli/client/reply_reader.h"
#include "cli/flags/flag_groups.h"
#include "cli/terminal/progress_bar.h"

namespace reprise::cli {

app::ModelOptions model_options(const Options& options) {
    app::ModelOptions made = static_cast<const app::ModelOptions&>(options);
    if (!uses_draft_model(options)) made.draft.model.reset();
    made.loading.loads_mtp_head = made.runtime.drafts_with_mtp && !made.draft.model;
    made.hashes_files = !options.slot_folder.empty() || options.manager.sleeps_after;
    made.watch_download = [is_command = options.command != Command::serve] {
        return [is_command, bar = std::make_shared<ProgressBar>(ProgressBar::Unit::bytes)](
                   const hub::HubProgress& progress) {
            if (is_command) require_not_stopped();  // A chat catches Ctrl-C before it fetches a projector.
            bar->update(progress.activity, progress.done, progress.total);
        };
    };
    return made;
}

void warn_of_unused_flags(const Options& options, const app::LoadedModel& loaded) {
    warn_of_unused_model_flags(options, loaded.model, loaded.runtime);
    warn_of_unused_speculation_flags(options);
    warn_of_unused_image_flags(options, loaded.projector.get());
}

}  // namespace reprise::cli
