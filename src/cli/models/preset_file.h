#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "cli/flags/options.h"

namespace reprise::cli {

/// A section of a preset file. Each setting is `given_as` its file, line and key.
struct Preset {
    std::string name;
    std::string place;  ///< As in "models.ini:12".
    Settings settings;
    std::string problem;  ///< If not empty, why no model can be loaded with it.
    std::optional<bool> loads_on_startup;
};

struct PresetFile {
    Preset defaults;  ///< The section `[*]`, and the lines before any section.
    std::vector<Preset> models;
    std::vector<std::string> warnings;
    std::string key_place;  ///< Of a line that gives an API key, which has no effect there.
};

/// Reads `llama-server`'s presets. Throws an `invalid` Error, with the file and the line, for a line that is
/// no section, setting or comment, or whose key is no flag. Values are checked when they are applied.
PresetFile read_presets(const std::filesystem::path& path);

/// The settings as such a section.
std::string preset_text(const std::string& name, const Settings& settings);

}  // namespace reprise::cli
