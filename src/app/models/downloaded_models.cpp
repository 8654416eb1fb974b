#include "app/models/downloaded_models.h"

#include <fmt/format.h>

#include <algorithm>

#include "app/model_choice.h"
#include "app/models/derived_data.h"

namespace reprise::app {

std::string download_model(std::string_view spec, const hub::HubOptions& options) {
    const std::filesystem::path file = hub::resolve_repository(spec, options);
    hub::resolve_projector(spec, file, options);
    const std::vector<hub::CachedModel> cached = hub::cached_models();
    const auto found = std::ranges::find(cached, file, &hub::CachedModel::file);
    return found == cached.end() ? std::string(spec) : found->name;
}

void remove_model(const hub::CachedModel& model, const std::filesystem::path& store) {
    // The files go last, so that after a failure the model is still listed, and can be removed again.
    DerivedData(store).remove(model.file);
    // Or the next command would download it again.
    const std::optional<ModelChoice> last = last_model(store);
    if (last && last->kind == ModelChoice::Kind::repository && hub::find_cached({&model, 1}, last->name))
        forget_last_model(store);
    hub::remove_cached(model);
}

void require_removable(const CatalogEntry& entry) {
    if (entry.source == ModelSource::cache) return;
    const char* advice = "its file is your own: delete that yourself";
    if (entry.source == ModelSource::preset) advice = "a preset names it: take it out of that file first";
    if (entry.source == ModelSource::command_line) advice = "the command line names it";
    if (entry.source == ModelSource::ollama) advice = "it is Ollama's: remove it with `ollama rm`";
    throw Error(ErrorKind::invalid, fmt::format("{} is not removed, as {}", entry.name, advice));
}

void remove_unlisted(std::string_view name) {
    if (hub::remove_unfinished(name)) return;
    throw Error(ErrorKind::not_found,
                fmt::format("no model {:?} has been downloaded: `reprise model ls` lists them", name));
}

}  // namespace reprise::app
