#include "cli/models/catalog.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <ranges>
#include <set>

#include "app/models/ollama_store.h"
#include "base/log.h"
#include "base/strings.h"
#include "cli/flags/command_line.h"
#include "cli/flags/flags.h"
#include "cli/model_setup.h"
#include "cli/models/preset_file.h"
#include "hub/cached_models.h"
#include "hub/model_folder.h"
#include "model/shards.h"

namespace reprise::cli {
namespace {

namespace fs = std::filesystem;
using app::ModelSource;

/// A model, before the flags that all models get are added to its own.
struct Offered {
    ModelSource source = ModelSource::preset;
    Settings settings;
    std::set<std::string> aliases;  ///< Besides those of --alias.
    std::string problem;
    std::string place;  ///< Of its preset, if it has one.
    std::optional<bool> loads_on_startup;
    std::shared_ptr<const app::Modelfile> modelfile;  ///< Null unless it is Ollama's.
};

Setting setting_of(std::string_view flag, std::string value) {
    return {
        .flag = flag_named(flag, Command::serve), .value = std::move(value), .given_as = std::string(flag)};
}

bool is_one_of(const Setting& setting, std::initializer_list<std::string_view> flags) {
    return std::ranges::contains(flags, setting.flag->long_name());
}

bool names_model(const Setting& setting) {
    return is_one_of(setting, {"--model", "--hf-repo"});
}

/// On the command line, these are about the model that it names, and not about all.
bool is_of_one_model(const Setting& setting) {
    return is_one_of(setting, {"--model", "--hf-repo", "--hf-file", "--mmproj", "--alias"});
}

/// Puts `upper` over `lower`. Where both have a flag, even one that can be repeated, only `upper`'s counts.
void override_with(Settings& lower, const Settings& upper) {
    const bool has_other_model = std::ranges::any_of(upper, names_model);
    std::erase_if(lower, [&](const Setting& setting) {
        return std::ranges::contains(upper, setting.flag, &Setting::flag) ||
               (has_other_model && is_one_of(setting, {"--model", "--hf-repo", "--hf-file"}));
    });
    lower.append_range(upper);
}

std::vector<std::string> arguments_of(const Settings& settings) {
    std::vector<std::string> arguments;
    for (const Setting& setting : settings) {
        arguments.emplace_back(setting.flag->long_name());
        if (!setting.flag->value.empty()) {
            arguments.push_back(setting.value);
        } else if (setting.value != "true") {
            arguments.back() += '=' + setting.value;
        }
    }
    return arguments;
}

/// One scan. Each source of models replaces those of the same names from the sources before it.
class CatalogScan {
public:
    explicit CatalogScan(const Options& server) : server_(server) {
        add_ollama();
        add_cached();
        if (!server.models_folder.empty()) add_folder();
        if (!server.models_preset.empty()) add_presets();
        add_command_line();
        for (const auto& [name, offered] : offered_) entries.push_back(make_entry(name, offered));
        settle_aliases();
    }

    std::vector<app::CatalogEntry> entries;
    std::vector<std::string> warnings;

private:
    void add_ollama() {
        for (const app::OllamaModel& model : app::find_ollama_models()) {
            Offered& offered = offered_[model.name];
            offered.source = ModelSource::ollama;
            if (model.name.ends_with(":latest"))
                offered.aliases.emplace(model.name, 0, model.name.rfind(':'));
            for (const auto& [name, value] : model.flags)
                offered.settings.push_back(setting_of("--" + name, value));
            offered.problem = model.problem;
            offered.modelfile = model.modelfile;
        }
    }

    void add_cached() {
        for (const hub::CachedModel& model : cached_) {
            // The import of a folder may be out of date, so it is only listed, to be removed.
            if (model.repository.empty() && server_.command == Command::serve) continue;
            Offered& offered =
                offered_[model.name] = {.source = ModelSource::cache, .aliases = model.aliases};
            // Offline, as who may use a model may not be allowed to download its projector.
            offered.settings = model.repository.empty() ? Settings{setting_of("--model", model.file)}
                                                        : Settings{setting_of("--hf-repo", model.name),
                                                                   setting_of("--offline", "true")};
        }
    }

    void add_folder() {
        for (const hub::FolderModel& model : hub::models_in_folder(server_.models_folder)) {
            Offered& offered = offered_[model.name];
            if (offered.source == ModelSource::models_dir) {
                warnings.push_back(fmt::format("{} is left out, as {} has its name too: rename one",
                                               model.path.string(), offered.settings.front().value));
                continue;
            }
            offered = {.source = ModelSource::models_dir};
            offered.settings.push_back(setting_of("--model", model.path));
            if (!model.projector.empty()) offered.settings.push_back(setting_of("--mmproj", model.projector));
            if (!model.alias.empty()) offered.aliases.insert(model.alias);
        }
    }

    void add_presets() {
        PresetFile file = read_presets(server_.models_preset);
        if (!file.key_place.empty() && server_.listening.keys.is_empty()) {
            throw Error(
                ErrorKind::invalid,
                fmt::format("{}: a key in a preset would leave the server open to all: give --api-key or "
                            "--api-key-file on the command line",
                            file.key_place));
        }
        warnings.append_range(file.warnings);
        defaults_ = std::move(file.defaults);
        for (const Preset& preset : file.models) {
            const bool has_model = std::ranges::any_of(preset.settings, names_model);
            Offered& offered = has_model ? offered_[preset.name] : known_as(preset.name);
            if (has_model) {
                std::erase_if(offered.settings,
                              [](const Setting& old) { return is_one_of(old, {"--offline"}); });
                offered.problem.clear();
            }
            override_with(offered.settings, preset.settings);
            offered.source = ModelSource::preset;
            offered.place = preset.place;
            offered.loads_on_startup = preset.loads_on_startup;
            if (!preset.problem.empty()) offered.problem = preset.problem;
        }
    }

    /// The model that a section without a model of its own is about, or a new one.
    Offered& known_as(const std::string& name) {
        if (offered_.contains(name)) return offered_[name];
        const auto is_name = [&](const std::string& other) {
            return in_lower_case(other) == in_lower_case(name);
        };
        for (auto& [other, offered] : offered_) {
            if (offered.source == ModelSource::preset) continue;
            if (!is_name(other) && std::ranges::none_of(offered.aliases, is_name)) continue;
            offered.aliases.insert(name);
            return offered;
        }
        return offered_[name];
    }

    void add_command_line() {
        if (!server_.model) return;
        Offered& offered = offered_[server_.alias.empty() ? app::name_of(*server_.model) : server_.alias];
        override_with(offered.settings,
                      server_.settings | std::views::filter(is_of_one_model) | std::ranges::to<Settings>());
        offered.source = ModelSource::command_line;
        offered.loads_on_startup = true;
    }

    /// From the weakest to the strongest: variables, `[*]`, the model's own, and the command line.
    [[nodiscard]] Settings settings_of(const Offered& offered) const {
        Settings settings;
        Settings from_command_line;
        for (const Setting& setting : server_.settings) {
            if (!is_model_flag(*setting.flag) || is_of_one_model(setting)) continue;
            (setting.given_as.starts_with('-') ? from_command_line : settings).push_back(setting);
        }
        override_with(settings, defaults_.settings);
        override_with(settings, offered.settings);
        override_with(settings, from_command_line);
        return settings;
    }

    app::CatalogEntry make_entry(const std::string& name, const Offered& offered) {
        const Settings settings = settings_of(offered);
        app::CatalogEntry entry;
        entry.name = name;
        entry.source = offered.source;
        entry.arguments = arguments_of(settings);
        entry.preset = preset_text(name, settings);
        entry.problem = offered.problem.empty() ? defaults_.problem : offered.problem;
        entry.loads_on_startup =
            offered.loads_on_startup.value_or(defaults_.loads_on_startup.value_or(false));
        try {
            require_one_model(name, offered, settings);
            const Options options = options_of_model(server_, settings);
            entry.options = model_options(options);
            entry.sleeps_after = options.manager.sleeps_after;
            if (options.model) locate(*options.model, entry);
        } catch (const Error& mistake) {
            if (entry.problem.empty()) entry.problem = mistake.what();
        }
        entry.options.defaults.modelfile = offered.modelfile;
        entry.options.alias = name;
        entry.options.aliases.insert_range(offered.aliases);
        entry.options.aliases.erase(name);
        if (!entry.problem.empty() && offered.source != ModelSource::ollama)
            warnings.push_back(fmt::format("{} cannot be loaded: {}", name, entry.problem));
        return entry;
    }

    static void require_one_model(const std::string& name, const Offered& offered, const Settings& settings) {
        const auto count = std::ranges::count_if(settings, names_model);
        if (count == 1) return;
        throw Error(ErrorKind::invalid,
                    fmt::format("{}: [{}] {}: give it either `model = PATH` or `hf-repo = OWNER/REPO`",
                                offered.place, name,
                                count == 0 ? "is no model that is downloaded or in --models-dir"
                                           : "names more than one model"));
    }

    /// Finds the entry's file, if it is on this machine.
    void locate(const app::ModelChoice& choice, app::CatalogEntry& entry) {
        std::error_code absent;
        if (choice.kind == app::ModelChoice::Kind::repository) {
            if (const hub::CachedModel* model = hub::find_cached(cached_, choice.name)) {
                entry.file = model->file;
                entry.has_projector = model->has_projector;
            }
            return;
        }
        if (fs::is_directory(choice.name, absent)) {
            entry.file = hub::find_import(choice.name).value_or("");
        } else if (fs::exists(choice.name, absent)) {
            entry.file = model::shards_of(choice.name).front();
        } else if (const std::string& place = offered_.at(entry.name).place;
                   !place.empty() && !choice.name.contains(':')) {
            warnings.push_back(fmt::format("{}: the file of [{}], {}, does not exist", place, entry.name,
                                           fs::absolute(choice.name, absent).string()));
        }
        entry.has_projector = !entry.file.empty() && hub::imported_projector(entry.file);
    }

    /// A name beats an alias that the user gave, which beats one of ours.
    void settle_aliases() {
        std::map<std::string, std::string> owners;
        for (const app::CatalogEntry& entry : entries) owners.emplace(entry.name, entry.name);
        for (const bool is_ours : {false, true}) {
            for (app::CatalogEntry& entry : entries) {
                std::erase_if(entry.options.aliases, [&](const std::string& alias) {
                    if (offered_.at(entry.name).aliases.contains(alias) != is_ours) return false;
                    const auto [owner, is_free] = owners.emplace(alias, entry.name);
                    if (!is_free && !is_ours) {
                        warnings.push_back(fmt::format("{} does not get the alias {}, which names {}",
                                                       entry.name, alias, owner->second));
                    }
                    return !is_free;
                });
            }
        }
    }

    const Options& server_;
    std::vector<hub::CachedModel> cached_ = hub::cached_models();
    Preset defaults_;
    std::map<std::string, Offered> offered_;
};

}  // namespace

bool serves_many(const Options& options) {
    return !options.models_folder.empty() || !options.models_preset.empty() ||
           options.given.contains("--models-max") || !options.manager.autoloads ||
           (!options.model && !app::last_model(options.runtime.store));
}

std::function<std::vector<app::CatalogEntry>()> catalog_scanner(Options options) {
    return [server = std::move(options), logged = std::set<std::string>()]() mutable {
        CatalogScan scan(server);
        for (const std::string& warning : scan.warnings) {
            if (logged.insert(warning).second) log::warning("{}", warning);
        }
        return std::move(scan.entries);
    };
}

}  // namespace reprise::cli
