#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "cli/options.h"

namespace reprise::cli {

/// All that there is to know of a flag. The parser, the environment and the help are driven by these.
struct Flag {
    std::string_view names;  ///< Separated by ", ". The last is a long one, and is the flag's own.

    /// What the help calls its value: in brackets if it may be left out for "on". If that is two words, the
    /// flag takes two arguments, and gets them with a space between.
    std::string_view value;
    std::string_view help;

    /// Throws an Error that reads on from the flag's name: "must be ...".
    void (*set)(Options& options, std::string_view value);

    std::optional<Command> only;   ///< Absent if every command takes it.
    std::string_view renamed_env;  ///< Where `llama-server`'s variable is not named after the flag.

    [[nodiscard]] std::string_view long_name() const;

    /// The variable that sets it: LLAMA_ARG_CTX_SIZE for --ctx-size.
    [[nodiscard]] std::string env() const;

    /// That, and then one for each of its long names.
    [[nodiscard]] std::vector<std::string> variables() const;
};

struct FlagGroup {
    std::string_view title;
    std::span<const Flag> flags;
};

std::span<const FlagGroup> flag_groups();

/// Null if no flag has this name.
const Flag* flag_named(std::string_view name);

/// LLAMA_ARG_CTX_SIZE for --ctx-size.
std::string variable_for(std::string_view long_name);

/// Empty if the variable is not set.
std::string_view environment(const std::string& variable);

/// `arguments` with each flag under its long name. CLI11 knows neither underscore forms nor short names such
/// as -hf, and would read an unknown -ncmoe as -n cmoe, so an unknown flag is an Error here.
std::vector<std::string> with_long_names(std::span<const std::string> arguments);

}  // namespace reprise::cli
