#include "hub/cached_models.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "base/error.h"
#include "base/log.h"
#include "base/os/env.h"
#include "hub/convert/import.h"
#include "hub/download/gguf_choice.h"
#include "hub/download/repository_cache.h"
#include "hub/download/settings.h"
#include "hub/hub.h"
#include "hub/text.h"

namespace reprise::hub {
namespace {

namespace fs = std::filesystem;

uint64_t bytes_in(const fs::path& folder, const std::ranges::input_range auto& names) {
    uint64_t bytes = 0;
    for (const std::string& name : names) bytes += fs::file_size(folder / name);
    return bytes;
}

/// The files of a repository's main branch that are on this machine.
struct Snapshot {
    explicit Snapshot(const RepositoryCache& cache) {
        const std::optional<std::string> commit = cache.main_commit();
        if (!commit) return;
        folder = cache.snapshot(*commit);
        // A tag must mean what it does among all files of the repository.
        const std::optional<RepositoryListing> listing = cache.listing(*commit);
        files = listing ? listing->names() : files_under(folder);
        models = list_ggufs(files);
        std::erase_if(files, [&](const std::string& file) { return !fs::exists(folder / file); });
        std::erase_if(models,
                      [&](const GgufModel& model) { return !std::ranges::includes(files, model.files); });
    }

    fs::path folder;
    std::set<std::string> files;
    std::vector<GgufModel> models;
};

CachedModel describe_download(const std::string& repository, const Snapshot& snapshot,
                              const GgufModel& model) {
    std::vector<std::string> files = model.files;
    const std::optional<std::string> projector = choose_projector(snapshot.files, files.front());
    if (projector) files.push_back(*projector);
    CachedModel cached{.name = fmt::format("{}:{}", repository, model.tag),
                       .repository = repository,
                       .file = snapshot.folder / files.front(),
                       .has_projector = projector.has_value(),
                       .download_bytes = bytes_in(snapshot.folder, files)};
    // Unsloth's tags, which llama.cpp lists without their first part.
    if (to_upper(model.stem).ends_with("-UD-" + model.tag))
        cached.aliases.insert(fmt::format("{}:UD-{}", repository, model.tag));
    return cached;
}

/// The imported model, and the files beside it that start with its name.
std::vector<fs::path> files_of_import(const fs::path& model) {
    std::vector<fs::path> files = Env::system().list(model.parent_path());
    std::erase_if(files, [&](const fs::path& file) { return !file.native().starts_with(model.native()); });
    return files;
}

std::vector<CachedModel> describe_imports(const fs::path& folder, const std::string& name) {
    std::vector<CachedModel> models;
    for (const auto& [quant, file] : imports_in(folder)) {
        CachedModel& model = models.emplace_back();
        model.name = fmt::format("{}:{}", name, quant);
        model.file = file;
        model.has_projector = imported_projector(file).has_value();
        for (const fs::path& part : files_of_import(file)) model.import_bytes += fs::file_size(part);
    }
    return models;
}

std::vector<CachedModel> models_of(const RepositoryCache& cache, const fs::path& imports) {
    const std::string& repository = cache.repository();
    const Snapshot snapshot(cache);
    std::vector<CachedModel> models;
    models.reserve(snapshot.models.size());
    for (const GgufModel& model : snapshot.models)
        models.push_back(describe_download(repository, snapshot, model));
    if (models.empty() && !snapshot.files.empty()) {
        models = describe_imports(import_folder(imports, repository), repository);
        for (CachedModel& model : models) {
            model.repository = repository;
            model.download_bytes = bytes_in(snapshot.folder, snapshot.files);
        }
    }
    if (!models.empty()) models.front().aliases.insert(repository);
    return models;
}

/// Adds the imports of folders, and of repositories that have been deleted.
void add_other_imports(std::vector<CachedModel>& models, const fs::path& imports) {
    std::vector<fs::path> folders = Env::system().list(imports);
    std::ranges::sort(folders);
    for (const fs::path& folder : folders) {
        const auto is_here = [&](const CachedModel& model) { return model.file.parent_path() == folder; };
        if (std::ranges::any_of(models, is_here)) continue;
        const std::string unique = folder.filename();
        const std::string plain = unique.substr(0, unique.rfind('-'));
        const auto has_name = [&](const CachedModel& model) { return model.name.starts_with(plain + ':'); };
        models.append_range(describe_imports(folder, std::ranges::any_of(models, has_name) ? unique : plain));
    }
}

void unless_unreadable(const std::function<void()>& work) try {
    work();
} catch (const std::runtime_error& failure) {
    log::debug("not listed among the cached models: {}", failure.what());
}

void remove_import(const CachedModel& model, const HubSettings& settings) {
    for (const fs::path& file : files_of_import(model.file)) fs::remove(file);
    if (!imports_in(model.file.parent_path()).empty()) return;
    fs::remove_all(model.file.parent_path());
    if (!model.repository.empty()) RepositoryCache(settings.cache, model.repository).remove_all();
}

void remove_download(const CachedModel& model, const HubSettings& settings) {
    const RepositoryCache cache(settings.cache, model.repository);
    const Snapshot snapshot(cache);
    std::set<std::string> files;
    std::set<std::string> needed;
    for (const GgufModel& each : snapshot.models) {
        std::set<std::string>& into = snapshot.folder / each.files.front() == model.file ? files : needed;
        into.insert_range(each.files);
        if (const auto projector = choose_projector(snapshot.files, each.files.front()))
            into.insert(*projector);
    }
    std::erase_if(files, [&](const std::string& file) { return needed.contains(file); });
    cache.remove(files);
}

}  // namespace

std::vector<CachedModel> cached_models() {
    std::vector<CachedModel> models;
    unless_unreadable([&] {
        const HubSettings settings = HubSettings::from_environment();
        for (const std::string& repository : RepositoryCache::repositories_in(settings.cache)) {
            unless_unreadable([&] {
                models.append_range(models_of(RepositoryCache(settings.cache, repository), settings.imports));
            });
        }
        add_other_imports(models, settings.imports);
    });
    return models;
}

const CachedModel* find_cached(std::span<const CachedModel> models, std::string_view name) {
    const auto is_name = [wanted = to_upper(name)](const std::string& other) {
        return to_upper(other) == wanted;
    };
    const std::pair<std::string, std::string> parts = split_quant(name);
    auto found = std::ranges::find(models, name, &CachedModel::name);
    if (found == models.end()) {
        found = std::ranges::find_if(models, [&](const CachedModel& model) {
            return is_name(model.name) || std::ranges::any_of(model.aliases, is_name) ||
                   (model.repository == parts.first && model.file.native().ends_with('/' + parts.second));
        });
    }
    return found == models.end() ? nullptr : &*found;
}

std::optional<fs::path> find_import(const fs::path& folder) {
    std::optional<fs::path> found;
    unless_unreadable([&] {
        const fs::path imports = HubSettings::from_environment().imports;
        const std::vector<Import> made = imports_in(import_folder(imports, fs::canonical(folder)));
        if (!made.empty()) found = made.front().file;
    });
    return found;
}

void remove_cached(const CachedModel& model) try {
    const HubSettings settings = HubSettings::from_environment();
    model.import_bytes > 0 ? remove_import(model, settings) : remove_download(model, settings);
} catch (const fs::filesystem_error& error) {
    throw file_error(error);
}

bool remove_unfinished(std::string_view spec) try {
    const HubSettings settings = HubSettings::from_environment();
    const std::string repository = split_quant(spec).first;
    if (!std::ranges::contains(RepositoryCache::repositories_in(settings.cache), repository)) return false;
    const RepositoryCache cache(settings.cache, repository);
    if (cache.main_commit()) return cache.remove_incomplete();
    // No download of it has ever finished, so its whole files too are parts: shards, or a checkpoint to
    // import.
    cache.remove_all();
    return true;
} catch (const fs::filesystem_error& error) {
    throw file_error(error);
}

}  // namespace reprise::hub
