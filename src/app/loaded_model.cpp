#include "app/loaded_model.h"

#include <fmt/format.h>

#include <utility>

#include "app/devices/planner.h"
#include "app/tokenizer_identity.h"
#include "base/error.h"
#include "base/log.h"
#include "base/os/machine.h"
#include "hub/hub.h"
#include "model/llama/backend.h"

namespace reprise::app {
namespace {

ModelChoice choose(const ModelOptions& options) {
    if (options.model) return *options.model;
    if (const std::optional<ModelChoice> last = last_model(options.runtime.store)) return *last;
    throw Error(ErrorKind::invalid,
                "no model is named: give -m FILE.gguf, or one of these, which is then remembered:" +
                    suggest_models(memory_bytes()));
}

hub::HubOptions hub_options(const ModelOptions& options) {
    return {.offline = options.offline,
            .on_progress = options.watch_download ? options.watch_download() : nullptr};
}

std::filesystem::path resolve_once(const ModelChoice& choice, const ModelOptions& options,
                                   std::optional<std::filesystem::path>& resolved) {
    return resolved ? *resolved : resolved.emplace(resolve_model(choice, options));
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

/// Empty if there is none.
std::filesystem::path find_projector(const ModelChoice& choice, const std::filesystem::path& model,
                                     const ModelOptions& options, ModelFiles& files) try {
    if (!options.uses_projector) return {};
    if (!options.runtime.projector.file.empty()) return options.runtime.projector.file;
    if (files.projector) return *files.projector;
    return files.projector.emplace((choice.kind == ModelChoice::Kind::repository
                                        ? hub::resolve_projector(choice.name, model, hub_options(options))
                                        : hub::imported_projector(model))
                                       .value_or(""));
} catch (const Error& error) {
    log::warning("images will be refused: {}", error.what());
    return {};
}

ModelPaths paths_of(const ModelChoice& choice, const ModelOptions& options, ModelFiles& files) {
    ModelPaths paths{.model = resolve_once(choice, options, files.model)};
    if (options.draft.model) paths.draft = resolve_once(*options.draft.model, options, files.draft);
    paths.projector = find_projector(choice, paths.model, options, files);
    return paths;
}

std::unique_ptr<model::Model> load_draft(const std::filesystem::path& path, const model::Offload& offload,
                                         const model::Model& model,
                                         const std::shared_ptr<PinnedFiles>& pinned) {
    if (path.empty()) return nullptr;
    auto draft =
        std::make_unique<model::Model>(path, offload, model::LoadOptions{.loads_mtp_head = true}, pinned);
    model::require_same_vocabulary(model, *draft);
    return draft;
}

/// A projector that the user named must work. One that comes with the model need not.
std::unique_ptr<model::Projector> try_projector(const std::filesystem::path& path, const model::Model& model,
                                                const RuntimeOptions& options) try {
    return path.empty() ? nullptr : load_projector(model, path, options);
} catch (const FileChanged&) {
    throw;
} catch (const Error& error) {
    if (!options.projector.file.empty()) throw;
    log::warning("images will be refused: {}", error.what());
    return nullptr;
}

RuntimeOptions as_planned(RuntimeOptions options, const DevicePlan& plan) {
    options.engine.context = plan.context;
    options.projector.follows_model_to_gpu = plan.has_projector_on_gpu;
    return options;
}

/// Reports that a stage has ended, between the initializers of two members. The stages are to find the files,
/// to read them, to start the engine and to hash the files.
template <class Value>
const Value& after_stage(int stage, const LoadedModel::OnProgress& on_progress, const Value& value) {
    constexpr double kStages = 4;
    if (on_progress) on_progress(stage / kStages);
    return value;  // NOLINT(bugprone-return-const-ref-from-parameter)
}

/// A back end may throw an exception of its own, which llama.cpp does not log.
bool is_out_of_memory(const std::exception& failure) {
    return model::take_allocation_failure() ||
           model::classify_load_error(failure.what()) == model::LoadFailure::out_of_memory;
}

}  // namespace

std::filesystem::path resolve_model(const ModelChoice& choice, const ModelOptions& options) {
    return choice.kind == ModelChoice::Kind::repository
               ? hub::resolve_repository(choice.name, hub_options(options))
               : hub::resolve_path(choice.name, hub_options(options));
}

ModelPaths resolve_paths(const ModelOptions& options, ModelFiles& files) {
    return paths_of(choose(options), options, files);
}

std::unique_ptr<LoadedModel> LoadedModel::load(const ModelOptions& options, ModelFiles& files,
                                               const OnProgress& on_progress) {
    const ModelChoice chosen = choose(options);
    const ModelPaths paths = paths_of(chosen, options, files);
    DevicePlanner planner(options, paths, files.pinned);
    for (;;) {
        try {
            model::take_allocation_failure();
            auto loaded = std::make_unique<LoadedModel>(chosen, options, paths, planner.plan(), files.pinned,
                                                        on_progress);
            planner.commit();
            return loaded;
        } catch (const std::exception& failure) {
            if (!is_out_of_memory(failure)) throw;
            log::debug("{}", failure.what());
            if (!planner.shrink()) {
                throw Error(
                    ErrorKind::unavailable,
                    fmt::format("there is not enough memory for the model as the flags place it ({}): "
                                "lower -c or -ngl, or leave them to --fit",
                                failure.what()));
            }
            log::warning("less memory could be allocated than was reported free: trying a smaller fit");
        }
    }
}

LoadedModel::LoadedModel(ModelChoice chosen, const ModelOptions& options, const ModelPaths& paths,
                         const DevicePlan& plan, const std::shared_ptr<PinnedFiles>& pinned,
                         const OnProgress& on_progress)
    : choice(std::move(chosen)),
      name(options.alias.empty() ? name_of(choice) : options.alias),
      is_one_of_many(options.runtime.shared_memory != nullptr),
      defaults(options.defaults),
      images(options.images),
      model(after_stage(1, on_progress, paths.model), plan.model, options.loading, pinned),
      draft(load_draft(paths.draft, plan.draft, model, pinned)),
      chat_template(template_for(model, options.chat)),
      projector(try_projector(paths.projector, model, as_planned(options.runtime, plan))),
      runtime(after_stage(2, on_progress, model), draft.get(), projector.get(),
              as_planned(options.runtime, plan)),
      prefixes(after_stage(3, on_progress, model),
               tokenizer_identity(model, *pinned, /*hashes_weights=*/scheduler.properties().disk_budget > 0),
               chat_template, defaults.template_variables, scheduler),
      store(options.runtime.store),
      kv_flags(options.kv_flags) {
    defaults.speculation.draft.is_mtp = runtime.runs_mtp_head();
    if (options.speculates_by_default && !draft && runtime.scheduler().properties().exact)
        defaults.speculation.turn_on(scheduler::SpeculativeOptions::kAutoName);
    if (options.hashes_files) pinned->take_digests();
    // An encoder would be of no use to the next `ask`, and one of many would be all that the next `serve`
    // has.
    if (runtime.generates() && !is_one_of_many) remember_model(options.runtime.store, choice);
}

}  // namespace reprise::app
