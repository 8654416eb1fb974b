#pragma once

#include <optional>
#include <span>
#include <string>

#include "cli/flags/options.h"

namespace reprise::cli {

/// Reads the environment, and then the arguments that follow the program's name. Returns nothing if it was
/// asked for the help or the version, and has printed that. Throws an `invalid` Error for a mistake.
std::optional<Options> parse_command_line(std::span<const std::string> arguments);

/// The options of one of many models: what `server` has for all of them, and `settings`, which must be of
/// model flags. Throws an `invalid` Error for a mistake in those.
Options options_of_model(const Options& server, const Settings& settings);

}  // namespace reprise::cli
