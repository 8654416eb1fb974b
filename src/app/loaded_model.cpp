#include "app/loaded_model.h"

#include "app/tokenizer_identity.h"
#include "base/error.h"
#include "base/log.h"
#include "base/os/machine.h"
#include "hub/hub.h"

namespace reprise::app {
namespace {

ModelChoice choose(const ModelOptions& options) {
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

hub::HubOptions hub_options(const ModelOptions& options) {
    return {.offline = options.offline,
            .on_progress = options.watch_download ? options.watch_download() : nullptr};
}

std::filesystem::path resolve_once(const ModelChoice& choice, const ModelOptions& options,
                                   std::optional<std::filesystem::path>& resolved) {
    if (resolved) return *resolved;
    return resolved.emplace(choice.kind == ModelChoice::Kind::repository
                                ? hub::resolve_repository(choice.name, hub_options(options))
                                : hub::resolve_path(choice.name, hub_options(options)));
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

std::unique_ptr<model::Model> load_draft(const ModelOptions& options, const model::Model& model,
                                         ModelFiles& files) {
    if (!options.draft.model) return nullptr;
    model::Placement placement = options.draft.placement;
    placement.allows_gpu = options.placement.allows_gpu;
    if (!placement.devices) placement.devices = options.placement.devices;
    if (options.runtime.drafts_with_mtp) placement = {};  // A head runs only on the CPU.
    auto draft =
        std::make_unique<model::Model>(resolve_once(*options.draft.model, options, files.draft), placement,
                                       model::LoadOptions{.loads_mtp_head = true}, files.pinned);
    model::require_same_vocabulary(model, *draft);
    return draft;
}

/// A projector that the user named must work. One that comes with the model need not.
std::unique_ptr<model::Projector> find_projector(const ModelChoice& choice, const model::Model& model,
                                                 const ModelOptions& options, ModelFiles& files) {
    if (!options.uses_projector) return nullptr;
    if (const std::filesystem::path& named = options.runtime.projector.file; !named.empty())
        return load_projector(model, named, options.runtime);
    try {
        if (!files.projector) {
            files.projector = (choice.kind == ModelChoice::Kind::repository
                                   ? hub::resolve_projector(choice.name, model.path(), hub_options(options))
                                   : hub::imported_projector(model.path()))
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

LoadedModel::LoadedModel(const ModelOptions& options, ModelFiles& files)
    : choice(choose(options)),
      name(options.alias.empty() ? name_of(choice) : options.alias),
      defaults(options.defaults),
      images(options.images),
      model(resolve_once(choice, options, files.model), options.placement, options.loading, files.pinned),
      draft(load_draft(options, model, files)),
      chat_template(template_for(model, options.chat)),
      projector(find_projector(choice, model, options, files)),
      runtime(model, draft.get(), projector.get(), options.runtime),
      prefixes(
          model,
          tokenizer_identity(model, *files.pinned, /*hashes_weights=*/scheduler.properties().disk_budget > 0),
          chat_template, defaults.template_variables, scheduler),
      store(options.runtime.store),
      kv_flags(options.kv_flags) {
    defaults.speculation.draft.is_mtp = runtime.runs_mtp_head();
    if (options.hashes_files) files.pinned->take_digests();
    // An encoder would be of no use to the next `ask`.
    if (runtime.generates()) remember_model(options.runtime.store, choice);
}

}  // namespace reprise::app
