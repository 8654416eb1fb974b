#include "app/loaded_model.h"

#include "base/error.h"
#include "base/log.h"
#include "base/os/machine.h"
#include "cli/flags/idle_flags.h"
#include "cli/flags/image_flags.h"
#include "cli/flags/speculation_flags.h"
#include "cli/terminal/progress_bar.h"
#include "hub/hub.h"
#include "model/vocabulary/draft_vocabulary.h"

namespace reprise::cli {
namespace {

ModelChoice choose(const Options& options) {
    if (options.model) return *options.model;
    if (const std::optional<ModelChoice> last = last_model(options.runtime.store)) return *last;
    throw Error(ErrorKind::invalid,
                "no model is named: give -m FILE.gguf, or one of these, which is then remembered:" +
                    suggest_models(memory_bytes()));
}

std::string name_of(const ModelChoice& choice) {
    if (choice.kind == ModelChoice::Kind::repository) return choice.name;
    const std::filesystem::path path = choice.name;
    return path.has_filename() ? path.filename() : path.parent_path().filename();
}

hub::HubOptions hub_options(bool offline, ProgressBar& bar) {
    return {.offline = offline, .on_progress = [&bar](const hub::HubProgress& progress) {
                bar.update(progress.activity, progress.done, progress.total);
            }};
}

std::filesystem::path fetch_once(const ModelChoice& choice, bool offline,
                                 std::optional<std::filesystem::path>& found) {
    if (found) return *found;
    ProgressBar bar(ProgressBar::Unit::bytes);
    const hub::HubOptions how = hub_options(offline, bar);
    return found.emplace(choice.kind == ModelChoice::Kind::repository
                             ? hub::resolve_repository(choice.name, how)
                             : hub::resolve_path(choice.name, how));
}

chat::ChatTemplate::Options template_for(const model::Model& model, chat::ChatTemplate::Options options) {
    if (options.source.empty()) {
        // A model that has none gets ChatML, as on `llama-server`.
        options.source = model.metadata("tokenizer.chat_template").value_or("chatml");
        options.tool_source = model.metadata("tokenizer.chat_template.tool_use").value_or("");
    }
    const model::Vocabulary& vocabulary = model.vocabulary();
    if (const std::optional<Token> bos = vocabulary.bos())
        options.bos_token = vocabulary.piece(*bos, /*special=*/true);
    if (const std::optional<Token> eos = vocabulary.eos())
        options.eos_token = vocabulary.piece(*eos, /*special=*/true);
    return options;
}

std::unique_ptr<model::Model> load_draft(const Options& options, const model::Model& model,
                                         ModelFiles& files) {
    if (!options.draft.model || !uses_draft_model(options)) return nullptr;
    model::Placement placement = options.draft.placement;
    placement.allows_gpu = options.placement.allows_gpu;
    if (!placement.devices) placement.devices = options.placement.devices;
    auto draft =
        std::make_unique<model::Model>(fetch_once(*options.draft.model, options.offline, files.draft),
                                       placement, model::LoadOptions(), files.pinned);
    model::require_same_vocabulary(model, *draft);
    return draft;
}

/// A projector that the user named must work. One that a repository happens to have need not.
std::unique_ptr<model::Projector> find_projector(const ModelChoice& choice, const model::Model& model,
                                                 const Options& options, ModelFiles& files) {
    if (options.command != Command::serve || !options.uses_projector) return nullptr;
    if (const std::filesystem::path& named = options.runtime.projector.file; !named.empty())
        return load_projector(model, named, options.runtime);
    if (choice.kind != ModelChoice::Kind::repository) return nullptr;
    try {
        if (!files.projector) {
            ProgressBar bar(ProgressBar::Unit::bytes);
            files.projector =
                hub::resolve_projector(choice.name, model.path(), hub_options(options.offline, bar))
                    .value_or("");
        }
        return files.projector->empty() ? nullptr : load_projector(model, *files.projector, options.runtime);
    } catch (const FileChanged&) {
        throw;
    } catch (const Error& error) {
        log::warning("images will be refused: {}", error.what());
        return nullptr;
    }
}

}  // namespace

LoadedModel::LoadedModel(const Options& options, ModelFiles& files)
    : choice(choose(options)),
      name(options.alias.empty() ? name_of(choice) : options.alias),
      model(fetch_once(choice, options.offline, files.model), options.placement, options.loading,
            files.pinned),
      draft(load_draft(options, model, files)),
      chat_template(template_for(model, options.chat)),
      projector(find_projector(choice, model, options, files)),
      runtime(model, draft.get(), projector.get(), options.runtime) {
    // Slot files and waking need these later, when it may be too late to take them.
    if (!options.slot_folder.empty() || options.residence.sleeps_after) files.pinned->take_digests();
    report_idle_flags(options, model, runtime);
    report_idle_speculation(options);
    report_idle_image_flags(options, projector.get());
    // An encoder would be of no use to the next `ask`.
    if (runtime.generates()) remember_model(options.runtime.store, choice);
}

}  // namespace reprise::cli
