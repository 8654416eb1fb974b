#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "api/backend.h"
#include "api/residence.h"
#include "api/server.h"
#include "cli/model_choice.h"
#include "cli/runtime.h"
#include "core/log.h"
#include "engine/loading.h"
#include "engine/placement.h"

namespace reprise::cli {

enum class Command : uint8_t { ask, serve };

struct DraftOptions {
    std::optional<ModelChoice> model;
    engine::Placement placement;               ///< As far as it differs from the model's.
    std::set<std::string, std::less<>> types;  ///< That --spec-type names.
};

/// What the command line and the environment ask for.
struct Options {
    Command command = Command::ask;
    std::optional<log::Level> log_level;  ///< If absent, the command's own.
    log::Style log_style;
    std::filesystem::path log_file;
    bool flash = false;

    /// The long names of the flags that were given, on the command line or by their variables.
    std::set<std::string, std::less<>> given;
    std::vector<std::string> warnings;  ///< About flags that were accepted and ignored.

    std::optional<ModelChoice> model;
    std::string hub_file;
    std::string hub_token;
    bool offline = false;
    chat::Template::Options chat;  ///< Less what the model gives. An empty source is its own.
    engine::Placement placement{.allows_gpu = true};
    engine::Loading loading;
    DraftOptions draft;
    RuntimeOptions runtime;
    api::Defaults defaults;

    // serve
    api::Listening listening;
    api::Residence::Options residence;
    std::string alias;  ///< The first of `aliases`.
    std::set<std::string> aliases;
    std::set<std::string> tags;
    std::filesystem::path slot_folder;
    bool metrics = false;
    bool lists_slots = true;
    bool lists_devices = false;
    bool uses_projector = true;
    api::ImageOptions images;

    // ask
    std::filesystem::path file;
    std::string question;
    bool json = false;
};

}  // namespace reprise::cli
