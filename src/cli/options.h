#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

#include "api/backend.h"
#include "cli/model_choice.h"
#include "cli/runtime.h"

namespace reprise::cli {

enum class Command : uint8_t { ask, serve };

/// What the command line and the environment ask for.
struct Options {
    Command command = Command::ask;
    bool verbose = false;

    std::optional<ModelChoice> model;
    bool offline = false;
    std::string chat_template;  ///< A built-in name. Empty is the model's own.
    RuntimeOptions runtime;
    api::Defaults defaults;

    // serve
    std::string host = "127.0.0.1";
    uint16_t port = 8080;
    std::string alias;

    // ask
    std::filesystem::path file;
    std::string question;
    bool json = false;
};

}  // namespace reprise::cli
