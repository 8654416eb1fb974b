#include "cli/command_line.h"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cstdlib>
#include <format>
#include <ranges>

#include "api/reply_parts.h"
#include "cli/flags.h"
#include "core/error.h"

namespace reprise::cli {
namespace {

/// Shows the names in the table, of which CLI11 is told only one.
class HelpFormatter : public CLI::Formatter {
public:
    std::string make_option(const CLI::Option* option, bool is_positional) const override {
        const std::string& text = option->get_option_text();
        const std::string names = text.empty() ? option->get_name(is_positional, !is_positional) : text;
        return std::format("  {:<26}  {}\n", names, option->get_description());
    }
};

/// Empty if the variable is not set.
std::string_view environment(const std::string& name) {
    const char* value = std::getenv(name.c_str());  // NOLINT(concurrency-mt-unsafe): nothing sets variables.
    return value == nullptr ? "" : value;
}

std::filesystem::path default_store() {
    const std::filesystem::path data = environment("XDG_DATA_HOME");
    if (data.is_absolute()) return data / "reprise";
    const std::filesystem::path home = environment("HOME");
    if (home.empty())
        throw Error(Fault::invalid, "HOME is not set: name a folder for the cache with --store");
    return home / ".local/share/reprise";
}

auto flags_of(const FlagGroup& group, Command command) {
    return group.flags |
           std::views::filter([=](const Flag& flag) { return flag.only.value_or(command) == command; });
}

void set(const Flag& flag, Options& options, std::string_view value, std::string_view given_as) {
    try {
        flag.set(options, value);
    } catch (const Error& mistake) {
        throw Error(Fault::invalid, std::format("{} {}", given_as, mistake.what()));
    }
}

void read_environment(Options& options) {
    for (const FlagGroup& group : flag_groups()) {
        for (const Flag& flag : flags_of(group, options.command)) {
            if (const std::string_view value = environment(flag.env()); !value.empty()) {
                set(flag, options, value, flag.env());
            }
        }
    }
}

CLI::Option* add_flag(CLI::App& app, const Flag& flag, Options& options) {
    const std::string name(flag.long_name());
    CLI::Option* option = flag.value.empty() ? app.add_flag(name) : app.add_option(name);
    return option->multi_option_policy(CLI::MultiOptionPolicy::TakeLast)
        ->each([&](const std::string& value) { set(flag, options, value, flag.long_name()); })
        ->option_text(std::format("{} {}", flag.names, flag.value))
        ->description(std::format("{} [{}]", flag.help, flag.env()));
}

CLI::App& add_command(CLI::App& app, Command command, const char* name, const char* purpose,
                      Options& options) {
    CLI::App& added = *app.add_subcommand(name, purpose);
    added.preparse_callback([&options, command](size_t /*arguments*/) {
        options.command = command;
        read_environment(options);
    });
    for (const FlagGroup& group : flag_groups()) {
        for (const Flag& flag : flags_of(group, command))
            add_flag(added, flag, options)->group(std::string(group.title));
    }
    added.get_option("--model")->excludes("--hf-repo");
    return added;
}

void add_commands(CLI::App& app, Options& options) {
    CLI::App& ask = add_command(app, Command::ask, "ask", "Answer a question about a text file", options);
    ask.add_option("FILE", options.file, "The text to read, unless it has been read before")->required();
    ask.add_option("QUESTION", options.question, "What to ask about it, in quotes")->required();

    add_command(app, Command::serve, "serve", "Serve a model over HTTP, as llama-server does", options);
}

}  // namespace

std::optional<Options> parse_command_line(std::span<const std::string> arguments) {
    Options options;
    CLI::App app("Runs GGUF models, and reads each text once.", "reprise");
    app.formatter(std::make_shared<HelpFormatter>());
    app.set_version_flag("--version", std::string(api::build_name()), "Print the version and exit");
    app.require_subcommand(0, 1);
    add_commands(app, options);
    try {
        std::vector<std::string> remaining = with_long_names(arguments);
        std::ranges::reverse(remaining);  // CLI11 takes them from the back.
        app.parse(remaining);
    } catch (const CLI::Success& request) {
        app.exit(request);
        return std::nullopt;
    } catch (const CLI::ParseError& mistake) {
        throw Error(Fault::invalid, std::format("{} (see --help)", mistake.what()));
    }
    if (app.get_subcommands().empty()) {
        throw Error(Fault::invalid,
                    "name a command: `reprise ask FILE QUESTION` or `reprise serve` (see --help)");
    }
    if (options.runtime.store.empty()) options.runtime.store = default_store();
    return options;
}

}  // namespace reprise::cli
