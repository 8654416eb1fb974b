#include "cli/command_line.h"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <format>
#include <ranges>

#include "api/reply_parts.h"
#include "cli/flags.h"
#include "cli/foreign_flags.h"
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

/// A flag with its value, from the command line or the environment.
struct Setting {
    const Flag* flag;
    std::string value;
    std::string given_as;
};
using Settings = std::vector<Setting>;

/// A later setting overrides an earlier one.
void apply_settings(const Settings& settings, Options& options) {
    for (const auto& [flag, value, given_as] : settings) {
        try {
            flag->set(options, value);
            options.given.emplace(flag->long_name());
        } catch (const Error& mistake) {
            throw Error(Fault::invalid, std::format("{} {}", given_as, mistake.what()));
        }
    }
}

/// The profile goes beneath all other settings, wherever --flash stands among them.
Options with_flash_profile(const Settings& settings, Options options) {
    options.runtime.engine.context = 1024;
    options.runtime.scheduler.checkpoints.pinning = true;
    apply_settings(settings, options);
    return options;
}

/// Fills in what follows from several flags, in whatever order they came.
void conclude(Options& options) {
    if (options.runtime.store.empty()) options.runtime.store = default_store();
    options.placement.is_spread = options.loading.spread.is_asked_for();
    options.loading.is_for_library = options.runtime.engine.kernels == engine::Kernels::library;
    options.defaults.infill_tokens = options.runtime.batch_limit;
    if (options.hub_file.empty()) return;
    if (!options.model || options.model->kind != ModelChoice::Kind::repository)
        throw Error(Fault::invalid, "--hf-file needs the repository that it is in: give --hf-repo");
    std::string& name = options.model->name;
    name = std::format("{}:{}", name.substr(0, name.find(':')), options.hub_file);
}

void read_environment(Command command, Settings& settings) {
    for (const FlagGroup& group : flag_groups()) {
        for (const Flag& flag : flags_of(group, command)) {
            for (const std::string& variable : flag.variables()) {
                const std::string value(environment(variable));
                if (value.empty()) continue;
                settings.push_back({.flag = &flag, .value = value, .given_as = variable});
                break;
            }
        }
    }
}

CLI::Option* add_flag(CLI::App& app, const Flag& flag, Settings& settings) {
    const std::string name(flag.long_name());
    CLI::Option* option = flag.value.empty() ? app.add_flag(name) : app.add_option(name);
    return option->multi_option_policy(CLI::MultiOptionPolicy::TakeLast)
        ->trigger_on_parse()  // In the command line's order, for flags that set the same thing.
        ->each([&, name](const std::string& value) {
            settings.push_back({.flag = &flag, .value = value, .given_as = name});
        })
        ->option_text(std::format("{} {}", flag.names, flag.value))
        ->description(std::format("{} [{}]", flag.help, flag.env()));
}

CLI::App& add_command(CLI::App& app, Command command, const char* name, const char* purpose, Options& options,
                      Settings& settings) {
    CLI::App& added = *app.add_subcommand(name, purpose);
    added.preparse_callback([&, command](size_t /*arguments*/) {
        options.command = command;
        read_environment(command, settings);
    });
    for (const FlagGroup& group : flag_groups()) {
        for (const Flag& flag : flags_of(group, command))
            add_flag(added, flag, settings)->group(std::string(group.title));
    }
    added.set_version_flag("--version", std::string(api::build_name()), "Print the version and exit");
    added.get_option("--model")->excludes("--hf-repo");
    return added;
}

void add_commands(CLI::App& app, Options& options, Settings& settings) {
    CLI::App& ask =
        add_command(app, Command::ask, "ask", "Answer a question about a text file", options, settings);
    ask.add_option("FILE", options.file, "The text to read, unless it has been read before")->required();
    ask.add_option("QUESTION", options.question, "What to ask about it, in quotes")->required();

    add_command(app, Command::serve, "serve", "Serve a model over HTTP, as llama-server does", options,
                settings);
}

}  // namespace

std::optional<Options> parse_command_line(std::span<const std::string> arguments) {
    Options options;
    Settings settings;
    CLI::App app("Runs GGUF models, and reads each text once.", "reprise");
    app.formatter(std::make_shared<HelpFormatter>());
    app.set_version_flag("--version", std::string(api::build_name()), "Print the version and exit");
    app.require_subcommand(0, 1);
    add_commands(app, options, settings);
    try {
        Translation translated = translate_foreign_flags(arguments);
        options.warnings = std::move(translated.warnings);
        std::vector<std::string> remaining = with_long_names(translated.arguments);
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
    const Options unset = options;
    apply_settings(settings, options);
    if (options.flash) options = with_flash_profile(settings, unset);
    conclude(options);
    return options;
}

}  // namespace reprise::cli
