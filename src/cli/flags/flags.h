#pragma once

#include <array>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "cli/flags/options.h"

namespace reprise::cli {

/// For a flag that must not be on by accident, or that means something only once.
inline constexpr std::string_view kNoVariable = "none";

/// For `Flag::only`: all the commands that can load a model.
inline constexpr std::optional<Command> kEveryCommand;

/// Everything about a flag. The parser, the environment variables, the help, the manual's reference and the
/// shell completions are all generated from these.
struct Flag {
    std::string_view names;  ///< Separated by ", ". The last is a long one, and is the flag's own.

    /// What the help calls its value: in brackets if it may be left out for "on". If that is two words, the
    /// flag takes two arguments, and gets them with a space between.
    std::string_view value;
    std::string_view help;

    /// Throws an Error that reads on from the flag's name: "must be ...".
    void (*set)(Options& options, std::string_view value);

    std::optional<Command> only;   ///< One command or several. If absent, all that can load a model.
    std::string_view renamed_env;  ///< Set if its variable is not named after it, or to kNoVariable.

    [[nodiscard]] bool is_for(Command command) const;

    [[nodiscard]] std::vector<std::string_view> all_names() const;

    [[nodiscard]] std::string_view long_name() const;

    /// The variable that sets it: LLAMA_ARG_CTX_SIZE for --ctx-size. Empty if none does.
    [[nodiscard]] std::string env() const;

    /// That variable, and then one for each of the flag's other long names.
    [[nodiscard]] std::vector<std::string> variables() const;
};

struct FlagGroup {
    std::string_view title;
    std::span<const Flag> flags;
};

std::span<const FlagGroup> flag_groups();

/// The flags that print something and exit, which are in no table.
inline constexpr std::array<std::string_view, 4> kInfoFlags{"-h", "--help", "--help-all", "--version"};

/// Null if no flag has this name, or none that `command` takes.
const Flag* flag_named(std::string_view name, std::optional<Command> command = std::nullopt);

/// Whether a server with many models can have the flag for each one apart. No secret is among those.
bool is_model_flag(const Flag& flag);

/// LLAMA_ARG_CTX_SIZE for --ctx-size.
std::string variable_for(std::string_view long_name);

/// Empty if the variable is not set.
std::string_view environment(const std::string& variable);

/// `arguments` with each flag under its long name. CLI11 knows neither underscore forms nor short names such
/// as -hf, and would read an unknown -ncmoe as -n cmoe, so one that `command` does not take is an Error here.
std::vector<std::string> with_long_names(std::span<const std::string> arguments, Command command);

}  // namespace reprise::cli
