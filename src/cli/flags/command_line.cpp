#include "cli/flags/command_line.h"

#include <fmt/format.h>
#include <CLI/CLI.hpp>
#include <algorithm>
#include <ranges>

#include "base/error.h"
#include "cli/commands/commands.h"
#include "cli/flags/flags.h"
#include "cli/flags/help.h"
#include "cli/flags/kv_flags.h"
#include "cli/flags/unsupported_flags.h"
#include "cli/terminal/terminal.h"
#include "server/reply_parts.h"

namespace reprise::cli {
namespace {

/// Empty if the environment names no home.
std::filesystem::path default_store() {
    const std::filesystem::path data = environment("XDG_DATA_HOME");
    if (data.is_absolute()) return data / "reprise";
    const std::filesystem::path home = environment("HOME");
    return home.empty() ? home : home / ".local/share/reprise";
}

/// Compares the paths however they are spelled, and whether or not they exist yet.
bool is_default_store(const std::filesystem::path& store) {
    const auto resolved = [](const std::filesystem::path& path) {
        std::error_code ignored;
        return std::filesystem::weakly_canonical(std::filesystem::absolute(path, ignored), ignored) / "";
    };
    return !default_store().empty() && resolved(store) == resolved(default_store());
}

/// The default store holds its owner's own documents, which a server must not offer to the network unasked.
void choose_served_tenant(Options& options) {
    server::ListenOptions& listening = options.listening;
    const bool is_named = options.given.contains("--tenant");
    if (is_named && !listening.keys.is_empty())
        throw Error(ErrorKind::invalid,
                    "--tenant is for a server without keys: name a key's tenant in --api-key-file");
    if (!is_named && listening.keys.is_empty() && listening.is_beyond_loopback() &&
        is_default_store(options.runtime.store))
        listening.tenant = "network";
}

/// A later setting overrides an earlier one.
void apply_settings(const Settings& settings, Options& options) {
    for (const auto& [flag, value, given_as] : settings) {
        try {
            flag->set(options, value);
            if (!given_as.empty()) options.given.emplace(flag->long_name());
            if (is_kv_flag(*flag)) options.kv_flags.emplace_back(flag->long_name(), value);
        } catch (const Error& mistake) {
            throw Error(ErrorKind::invalid, fmt::format("{} {}", given_as, mistake.what()));
        }
    }
}

/// The --flash profile is applied before all other settings, wherever the flag stands among them.
Options with_flash_profile(const Settings& settings, Options options) {
    options.runtime.engine.context = 1024;
    options.runtime.scheduler.checkpoints.pinning = true;
    apply_settings(settings, options);
    return options;
}

/// Fills in what follows from several flags, in whatever order they came.
void conclude(Options& options) {
    if (options.runtime.store.empty() && flag_named("--store", options.command) != nullptr) {
        options.runtime.store = default_store();
        if (options.runtime.store.empty())
            throw Error(ErrorKind::invalid, "HOME is not set: name a folder for the cache with --store");
    }
    if (options.command == Command::serve) choose_served_tenant(options);
    options.fit.keeps_trained_context = options.given.contains("--ctx-size");
    options.fit.moves_experts = !options.given.contains("--n-cpu-moe");
    options.fit.moves_projector = !options.given.contains("--mmproj-offload");
    options.fit.serves_many = flag_named("--parallel", options.command) != nullptr;
    options.loading.uses_llama_kernels = options.runtime.engine.kernels == engine::Kernels::llama;
    options.defaults.infill_tokens = options.runtime.batch_limit;
    if (options.hub_file.empty()) return;
    if (!options.model || options.model->kind != app::ModelChoice::Kind::repository)
        throw Error(ErrorKind::invalid, "--hf-file needs the repository that it is in: give --hf-repo");
    std::string& name = options.model->name;
    name = fmt::format("{}:{}", name.substr(0, name.find(':')), options.hub_file);
}

/// Puts the KV flags that the store remembers beneath those among `settings`.
void apply_remembered(const Settings& settings, Options& options) {
    Settings merged;
    for (const auto& [name, value] : remembered_kv_flags(options))
        merged.push_back({.flag = flag_named(name, options.command), .value = value});
    if (merged.empty()) return;
    merged.append_range(settings |
                        std::views::filter([](const Setting& given) { return is_kv_flag(*given.flag); }));
    options.kv_flags.clear();
    apply_settings(merged, options);
    conclude(options);
}

void read_environment(const Flag& flag, Settings& settings) {
    for (const std::string& variable : flag.variables()) {
        const std::string value(environment(variable));
        if (value.empty()) continue;
        settings.push_back({.flag = &flag, .value = value, .given_as = variable});
        return;
    }
}

void add_flag(CLI::App& app, const Flag& flag, Settings& settings) {
    const std::string name(flag.long_name());
    CLI::Option* option = flag.value.empty() ? app.add_flag(name) : app.add_option(name);
    option->multi_option_policy(CLI::MultiOptionPolicy::TakeLast)
        ->trigger_on_parse()  // In the command line's order, for flags that set the same thing.
        ->each([&, name](const std::string& value) {
            settings.push_back({.flag = &flag, .value = value, .given_as = name});
        });
}

/// Adds to `settings`, and gives `options` the other words. False if it has printed the help or the version.
bool read_flags(const CommandInfo& info, std::vector<std::string> words, Settings& settings,
                Options& options) {
    CLI::App app;
    app.allow_extras();  // As a positional argument, the question "[a, b]" would be taken for a list.
    app.set_help_all_flag("--help-all");
    app.set_version_flag("--version", std::string(server::build_name()));
    for (const Flag* flag : flags_of(info, Detail::all)) {
        read_environment(*flag, settings);
        add_flag(app, *flag, settings);
    }
    if (CLI::Option* model = app.get_option_no_throw("--model")) model->excludes("--hf-repo");
    try {
        std::ranges::reverse(words);  // CLI11 takes them from the back.
        app.parse(words);
    } catch (const CLI::CallForVersion& request) {
        print_line(request.what());
        return false;
    } catch (const CLI::Success& request) {
        print(help_of(info, request.get_name() == "CallForAllHelp" ? Detail::all : Detail::usual));
        return false;
    } catch (const CLI::ParseError& mistake) {
        throw Error(ErrorKind::invalid, fmt::format("{} (see --help)", mistake.what()));
    }
    options.arguments = app.remaining();
    if (const auto mark = std::ranges::find(options.arguments, "--"); mark != options.arguments.end())
        options.arguments.erase(mark);
    return true;
}

void require_arguments(const CommandInfo& info, const Options& options) {
    const ClientOptions& client = options.client;
    if (client.each) return;  // Its questions may come from a flag, and it checks that itself.
    if (client.csv || !client.questions.empty())
        throw Error(ErrorKind::invalid, "--csv and --questions are for a table of answers: add --each");
    const std::vector<std::string>& arguments = options.arguments;
    const std::string usage = usage_of(info);
    if (arguments.size() < info.fewest_arguments)
        throw Error(ErrorKind::invalid, fmt::format("an argument is missing: the form is `{}`", usage));
    if (arguments.size() > info.max_arguments) {
        throw Error(ErrorKind::invalid, fmt::format("{:?} is one argument too many: the form is `{}`",
                                                    arguments[info.max_arguments], usage));
    }
}

/// In `ask --search QUESTION`, the parser has taken the question for the flag's value.
void recover_question(Settings& settings, std::vector<std::string>& arguments) {
    std::error_code absent;
    const bool has_question =
        !arguments.empty() && arguments.back() != "-" && !std::filesystem::exists(arguments.back(), absent);
    const auto search = std::ranges::find_last(settings, "--search", &Setting::given_as);
    if (has_question || search.empty() || search.front().value == "on") return;
    arguments.push_back(std::exchange(search.front().value, "on"));
}

/// Takes the command's one or two words off the front of `words`. Null if they name none.
const CommandInfo* take_command(std::vector<std::string>& words) {
    for (const CommandInfo& info : commands()) {
        const std::vector<std::string> name =
            info.name | std::views::split(' ') | std::ranges::to<std::vector<std::string>>();
        if (!std::ranges::equal(words | std::views::take(name.size()), name)) continue;
        words.erase(words.begin(), words.begin() + std::ssize(name));
        return &info;
    }
    return nullptr;
}

/// Answers a command line that has no command, or only the first word of one.
void answer_without_command(std::span<const std::string> words) {
    const std::string family = !words.empty() && is_family(words.front()) ? words.front() : "";
    words = words.subspan(family.empty() ? 0 : 1);
    const std::string next = words.empty() ? "" : words.front();
    if (!std::ranges::contains(kInfoFlags, next)) {
        const std::string slip =
            next.empty() || next.starts_with('-') ? "" : fmt::format("{:?} is no command: ", next);
        throw Error(ErrorKind::invalid, fmt::format("{}name a command first, one of {} (see --help)", slip,
                                                    joined(words_after(family), ", ")));
    }
    print(next == "--version" ? fmt::format("{}\n", server::build_name()) : overview_of(family));
}

}  // namespace

std::optional<Options> parse_command_line(std::span<const std::string> arguments) {
    auto [words, warnings] = translate_unsupported_flags(arguments);
    if (!words.empty() && words.front() == "help") {
        words.erase(words.begin());
        words.emplace_back("--help");
    }
    const CommandInfo* info = take_command(words);
    if (info == nullptr) {
        answer_without_command(words);
        return std::nullopt;
    }
    Options options{.command = info->command, .warnings = std::move(warnings)};
    Settings settings;
    if (!read_flags(*info, with_long_names(words, info->command), settings, options)) return std::nullopt;
    recover_question(settings, options.arguments);
    const Options unset = options;
    apply_settings(settings, options);
    require_arguments(*info, options);
    if (options.flash) options = with_flash_profile(settings, unset);
    conclude(options);
    apply_remembered(settings, options);
    options.settings = std::move(settings);
    return options;
}

Options options_of_model(const Options& server, const Settings& settings) {
    Options shared{.command = Command::serve};
    shared.slot_folder = server.slot_folder;
    shared.defaults.shows_prompts = server.defaults.shows_prompts;
    shared.runtime.scheduler.logs_cache = server.runtime.scheduler.logs_cache;
    shared.runtime.store = server.runtime.store;
    shared.runtime.memory_limit_mib = server.runtime.memory_limit_mib;
    shared.runtime.cache_disk_mib = server.runtime.cache_disk_mib;
    shared.runtime.cache_weights_mib = server.runtime.cache_weights_mib;
    shared.runtime.remote = server.runtime.remote;

    Options options = shared;
    apply_settings(settings, options);
    if (options.flash) options = with_flash_profile(settings, shared);
    conclude(options);
    return options;
}

}  // namespace reprise::cli
