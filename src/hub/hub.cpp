#include "hub/hub.h"

#include <fmt/format.h>

#include <optional>
#include <string>
#include <utility>

#include "base/error.h"
#include "hub/convert/import.h"
#include "hub/download/gguf_choice.h"
#include "hub/download/gguf_head.h"
#include "hub/download/repository.h"
#include "hub/download/repository_cache.h"
#include "hub/download/settings.h"
#include "hub/source.h"
#include "model/llama/known_architectures.h"

namespace reprise::hub {
namespace {

namespace fs = std::filesystem;

fs::path resolve(const ModelSource& source, std::string_view quant, const HubSettings& settings,
                 const HubOptions& options) {
    const std::vector<std::string> parts = choose_gguf(source, quant);
    if (parts.empty()) return import_safetensors(source, quant, settings.imports, options);
    for (const std::string& part : parts) source.fetch(part);
    return source.folder / parts.front();
}

ModelSource folder_source(const fs::path& path) {
    const fs::path folder = fs::canonical(path);
    return {.name = folder, .folder = folder, .files = files_under(folder)};
}

/// Resolves the model from the cache alone. Nothing if the hub must be asked.
std::optional<fs::path> resolve_cached(const RepositoryCache& cache, std::string_view quant,
                                       const HubSettings& settings, const HubOptions& options) {
    const std::optional<std::string> commit = cache.main_commit();
    if (!commit) return std::nullopt;
    ModelSource source{.name = cache.repository(), .folder = cache.snapshot(*commit)};
    const std::optional<RepositoryListing> listing = cache.listing(*commit);
    if (listing) {
        source.files = listing->names();
        source.obtain = [&](const std::string& name) { return cache.link(*listing, name); };
    } else {
        source.files = files_under(source.folder);
        source.may_have_more = !settings.offline;
    }
    try {
        return resolve(source, quant, settings, options);
    } catch (const Error& error) {
        if (error.kind() != ErrorKind::not_found) throw;
        return std::nullopt;
    }
}

void require_known_architecture(std::string_view repository, std::string_view head) {
    const std::optional<std::string> name = architecture_in(head);
    if (name && !model::knows_architecture(*name)) throw model::unknown_architecture(repository, *name);
}

fs::path resolve_remote(const RepositoryCache& cache, std::string_view quant, const HubSettings& settings,
                        const HubOptions& options) {
    Repository remote(settings, cache.repository());
    const RepositoryListing listing = remote.list();
    const auto download = [&](const std::string& name) {
        cache.add(listing, name, [&](const fs::path& to) {
            if (name.ends_with(".gguf"))
                require_known_architecture(cache.repository(), remote.head(listing, name, kGgufHeadBytes));
            remote.download(listing, name, to, options);
        });
        return true;
    };
    const ModelSource source{.name = cache.repository(),
                             .folder = cache.snapshot(listing.commit),
                             .files = listing.names(),
                             .obtain = download};
    fs::path model = resolve(source, quant, settings, options);
    cache.set_main(listing);
    return model;
}

}  // namespace

fs::path resolve_repository(std::string_view spec, const HubOptions& options) try {
    const auto [repository, quant] = split_quant(spec);
    HubSettings settings = HubSettings::from_environment();
    settings.offline |= options.offline;
    const RepositoryCache cache(settings.cache, repository);
    if (std::optional<fs::path> model = resolve_cached(cache, quant, settings, options)) return *model;
    if (settings.offline) {
        throw Error(ErrorKind::not_found, fmt::format("{} is not in the cache {}: run once without --offline "
                                                      "and HF_HUB_OFFLINE to download it",
                                                      spec, settings.cache.string()));
    }
    return resolve_remote(cache, quant, settings, options);
} catch (const fs::filesystem_error& error) {
    throw file_error(error);
}

void require_repository_name(std::string_view spec) {
    std::ignore = RepositoryCache({}, split_quant(spec).first);
}

fs::path resolve_path(const fs::path& path, const HubOptions& options) try {
    std::error_code ignored;  // The model loader reports what is wrong with the path.
    const auto [folder, quant] =
        fs::exists(path, ignored) ? std::pair(path.string(), std::string()) : split_quant(path.native());
    if (!fs::is_directory(folder, ignored)) return path;
    return resolve(folder_source(folder), quant, HubSettings::from_environment(), options);
} catch (const fs::filesystem_error& error) {
    throw file_error(error);
}

std::optional<fs::path> imported_projector(const fs::path& model) {
    std::error_code absent;
    const fs::path projector = model.string() + kProjectorSuffix;
    return fs::exists(projector, absent) ? std::optional(projector) : std::nullopt;
}

std::optional<fs::path> resolve_projector(std::string_view spec, const fs::path& model,
                                          const HubOptions& options) try {
    if (std::optional<fs::path> imported = imported_projector(model)) return imported;
    const HubSettings settings = HubSettings::from_environment();
    const RepositoryCache cache(settings.cache, split_quant(spec).first);
    const std::optional<std::string> commit = cache.main_commit();
    if (!commit) return std::nullopt;
    const fs::path folder = cache.snapshot(*commit);
    const std::optional<RepositoryListing> listing = cache.listing(*commit);
    const std::optional<std::string> name = choose_projector(listing ? listing->names() : files_under(folder),
                                                             model.lexically_relative(folder).native());
    if (!name) return std::nullopt;
    if (listing && !cache.link(*listing, *name)) {
        if (settings.offline || options.offline) {
            throw Error(ErrorKind::not_found,
                        fmt::format("the projector {} is not in the cache: run once "
                                    "without --offline and HF_HUB_OFFLINE to download it",
                                    *name));
        }
        Repository remote(settings, cache.repository());
        cache.add(*listing, *name,
                  [&](const fs::path& to) { remote.download(*listing, *name, to, options); });
    }
    return folder / *name;
} catch (const fs::filesystem_error& error) {
    throw file_error(error);
}

}  // namespace reprise::hub
