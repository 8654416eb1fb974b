#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "cli/commands/commands.h"
#include "cli/flags/flags.h"

namespace reprise::cli {

enum class Detail : uint8_t {
    usual,  ///< A command's own flags, and of those for the model only the few that most people need.
    all,
};

std::vector<const Flag*> flags_of(const CommandInfo& info, Detail detail);

/// As in "reprise doc add FILE...".
std::string usage_of(const CommandInfo& info);

std::string help_of(const CommandInfo& info, Detail detail);

/// Lists the commands of a family, or all if `family` is empty.
std::string overview_of(std::string_view family);

}  // namespace reprise::cli
