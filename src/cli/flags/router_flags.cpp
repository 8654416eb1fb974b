#include <array>

#include "cli/flags/flag_groups.h"
#include "cli/flags/flag_values.h"

namespace reprise::cli {
namespace {

using Value = std::string_view;

constexpr Command kCataloging =
    Command::serve | Command::model_ls | Command::model_show | Command::model_rm | Command::model_ps;

constexpr auto kRouterFlags = std::to_array<Flag>({
    {"--models-dir", "DIR", "A folder of models, which requests choose among by name",
     [](Options& to, Value value) { to.models_folder = parse_text(value); }, kCataloging},
    {"--models-preset", "PATH", "An INI file with a section of flags for each model",
     [](Options& to, Value value) { to.models_preset = parse_text(value); }, kCataloging},
    {"--models-max", "N", "Serve many models, with at most N loaded; 0 is unlimited (default: 4)",
     [](Options& to, Value value) { to.manager.max_loaded = parse_count(value, 0); }, Command::serve},
    {"--models-autoload", "", "Load a model when a request names it (the default)",
     [](Options& to, Value value) { to.manager.autoloads = parse_switch(value); }, Command::serve},
    {"--no-models-autoload", "", "Load one only for POST /models/load, or a request with ?autoload=true",
     [](Options& to, Value value) { to.manager.autoloads = !parse_switch(value); }, Command::serve},
});

}  // namespace

std::span<const Flag> router_flags() {
    return kRouterFlags;
}

}  // namespace reprise::cli
