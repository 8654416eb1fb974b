#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <set>
#include <string>

#include "api/backend.h"
#include "cli/model_choice.h"
#include "cli/runtime.h"
#include "core/log.h"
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
    bool verbose = false;
    log::Style log_style;
    bool flash = false;

    /// The long names of the flags that were given, on the command line or by their variables.
    std::set<std::string, std::less<>> given;

    std::optional<ModelChoice> model;
    bool offline = false;
    chat::Template::Options chat;  ///< Less what the model gives. An empty source is its own.
    engine::Placement placement{.allows_gpu = true};
    DraftOptions draft;
    RuntimeOptions runtime;
    api::Defaults defaults;

    // serve
    std::string host = "127.0.0.1";
    uint16_t port = 8080;
    std::string alias;
    std::filesystem::path slot_folder;
    bool metrics = false;
    bool reads_when_idle = true;

    // ask
    std::filesystem::path file;
    std::string question;
    bool json = false;
};

}  // namespace reprise::cli
