#include "cli/flags/flags.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cstdlib>
#include <ranges>

#include "base/error.h"
#include "cache/remote/remote_store.h"
#include "cli/flags/flag_groups.h"
#include "cli/flags/flag_values.h"

namespace reprise::cli {
namespace {

using Value = std::string_view;

constexpr auto kModelFlags = std::to_array<Flag>({
    {"-m, --model", "PATH",
     "A GGUF file, a folder of safetensors, or with --url one of the server's models (default: the last "
     "used)",
     [](Options& to, Value value) { to.model = {app::ModelChoice::Kind::path, parse_text(value)}; }},
    {"-hf, -hfr, --hf-repo", "REPO", "A Hugging Face repository, as OWNER/REPO[:QUANT]",
     [](Options& to, Value value) { to.model = {app::ModelChoice::Kind::repository, parse_text(value)}; }},
    {"-hff, --hf-file", "PATH", "A file of that repository, in place of QUANT",
     [](Options& to, Value value) { to.hub_file = parse_text(value); }},
    {"-hft, --hf-token", "TOKEN", "For a private or gated repository (default: HF_TOKEN, or the saved one)",
     [](Options& to, Value value) { to.hub_token = value; }},
    {"--offline", "", "Use only models that are already downloaded",
     [](Options& to, Value value) { to.offline = parse_switch(value); }, kEveryCommand, "LLAMA_OFFLINE"},
});

constexpr auto kComputeFlags = std::to_array<Flag>({
    {"-c, --ctx-size", "N",
     "The context length: a prompt and its answer together (default: the model's own, as 0, or what fits a "
     "GPU)",
     [](Options& to, Value value) { to.runtime.engine.context = parse_count(value, 0); }},
    {"-t, --threads", "N", "Threads that compute (default: -1, one for each core)",
     [](Options& to, Value value) {
         to.runtime.engine.threads = parse_count_or_auto(value, 1024).value_or(0);
     }},
    {"-tb, --threads-batch", "N", "The llama.cpp engine's threads for prefill (default: as -t)",
     [](Options& to, Value value) {
         to.runtime.engine.batch_threads = parse_count_or_auto(value, 1024).value_or(0);
     }},
    {"-b, --batch-size", "N", "The most tokens in a batch (default: 2048)",
     [](Options& to, Value value) { to.runtime.batch_limit = parse_count(value, 1); }, kEveryCommand,
     "LLAMA_ARG_BATCH"},
    {"-ub, --ubatch-size", "N", "The most tokens computed together (default: 512)",
     [](Options& to, Value value) { to.runtime.engine.batch = parse_count(value, 1); }, kEveryCommand,
     "LLAMA_ARG_UBATCH"},
    {"-np, --parallel", "N", "Requests that may run at once (default: 4)",
     [](Options& to, Value value) {
         to.runtime.engine.slots = parse_count_or_auto(value, 256).value_or(engine::EngineOptions().slots);
     },
     Command::serve, "LLAMA_ARG_N_PARALLEL"},
    {"--flash", "", "A profile for short single turns: -c 1024 with pinning. Other flags override it",
     [](Options& to, Value value) { to.flash = parse_switch(value); }},
});

constexpr auto kEngineFlags = std::to_array<Flag>({
    {"--kernels", "NAME", "exact, or library for llama.cpp's own (default: exact where it can run the model)",
     [](Options& to, Value value) {
         to.runtime.engine.kernels = parse_kernels(value);
         to.placement.allows_gpu = to.runtime.engine.kernels != engine::Kernels::exact;
     }},
    {"-ngl, --gpu-layers, --n-gpu-layers", "N", "Layers on the GPU: a number, all or auto (default: auto)",
     [](Options& to, Value value) { to.placement.gpu_layers = parse_gpu_layers(value); }},
    {"-dev, --device", "LIST", "The GPUs to use, with commas between them, or none",
     [](Options& to, Value value) { to.placement.devices = parse_list(value); }},
    {"-ctk, --cache-type-k", "TYPE",
     "KV cache type for keys: f16, q8_0, q4_0, or another of llama.cpp's (default: f16)",
     [](Options& to, Value value) { to.runtime.engine.key_type = parse_kv_type(value); }},
    {"-ctv, --cache-type-v", "TYPE", "KV cache type for values (default: f16)",
     [](Options& to, Value value) { to.runtime.engine.value_type = parse_kv_type(value); }},
    {"-fa, --flash-attn", "MODE", "The llama.cpp engine's flash attention: on, off or auto (default: auto)",
     [](Options& to, Value value) { to.runtime.engine.flash_attention = parse_switch_or_auto(value); }},
    {"--prefix-grid", "N",
     "The llama.cpp engine prefills and reuses in chunks of N tokens, so that cached equals cold; 0 reuses "
     "to "
     "the token (default: -ub on a GPU, 128 on the CPU)",
     [](Options& to, Value value) { to.runtime.engine.prefix_grid = parse_count(value, 0); }},
    {"--swa-full", "", "Give the llama.cpp engine's sliding-window layers room for the whole context",
     [](Options& to, Value value) { to.runtime.engine.full_window_cache = parse_switch(value); }},
});

constexpr auto kCheckpointFlags = std::to_array<Flag>({
    {"-cms, --checkpoint-min-step", "N", "The fewest tokens between interval checkpoints (default: 512)",
     [](Options& to, Value value) { to.runtime.scheduler.checkpoints.min_step = parse_count(value, 0); },
     kEveryCommand, "LLAMA_ARG_CHECKPOINT_MIN_SPACING_NT"},
    {"-ctxcp, --swa-checkpoints, --ctx-checkpoints", "N",
     "The most checkpoints along one prompt (default: 32)",
     [](Options& to, Value value) { to.runtime.scheduler.checkpoints.max_on_path = parse_count(value, 0); }},
    {"--prefix-pin", "", "Checkpoint where a prompt leaves a known one (the default)",
     [](Options& to, Value value) { to.runtime.scheduler.checkpoints.pinning = parse_switch(value); }},
    {"--no-prefix-pin", "", "Make no such pins",
     [](Options& to, Value value) { to.runtime.scheduler.checkpoints.pinning = !parse_switch(value); }},
    {"--prefix-min-gain", "N", "The fewest tokens that a pin must save (default: 128)",
     [](Options& to, Value value) { to.runtime.scheduler.checkpoints.min_gain = parse_count(value, 0); }},
    {"--prefix-slots", "N", "The most pins to keep; 0 turns the whole cache off (default: -1, no limit)",
     [](Options& to, Value value) {
         to.runtime.scheduler.checkpoints.max_pins =
             parse_limit(value).value_or(scheduler::CheckpointOptions().max_pins);
     }},
});

constexpr auto kStoreFlags = std::to_array<Flag>({
    {"--store", "DIR", "The folder of documents and cached state (default: ~/.local/share/reprise)",
     [](Options& to, Value value) { to.runtime.store = parse_text(value); }},
    {"--memory-limit", "MIB",
     "RAM for weights and all state; -1 is unlimited (default: 7/8 of RAM, or the control group's limit)",
     [](Options& to, Value value) { to.runtime.memory_limit_mib = parse_integer(value, -1); }},
    {"-cram, --cache-ram", "MIB",
     "RAM for idle state; 0 is off, -1 unlimited (default: 1/4 of RAM, up to 8192)",
     [](Options& to, Value value) { to.runtime.cache_ram_mib = parse_integer(value, -1); }},
    {"--cache-disk", "MIB",
     "Disk for state; 0 is off, -1 unlimited (default: the last value given, or 1/4 of what is free, up to "
     "20480)",
     [](Options& to, Value value) { to.runtime.cache_disk_mib = parse_integer(value, -1); }},
    {"--cache-weights", "MIB",
     "Disk for packed weights; 0 is off, -1 unlimited (default: 1/2 of what is free, up to 131072)",
     [](Options& to, Value value) { to.runtime.cache_weights_mib = parse_integer(value, -1); }},
    {"--cache-remote", "URL", "Share state and documents with other servers: redis://, rediss:// or s3://",
     [](Options& to, Value value) {
         to.runtime.remote = std::make_shared<remote::RemoteStore>(remote::open_bucket(parse_text(value)));
     }},
});

constexpr auto kSchedulingFlags = std::to_array<Flag>({
    {"-cb, --cont-batching", "", "Continuous batching: prefill while other requests decode (the default)",
     [](Options& to, Value value) { to.runtime.scheduler.continuous_batching = parse_switch(value); },
     Command::serve},
    {"-nocb, --no-cont-batching", "", "Prefill only while no request decodes",
     [](Options& to, Value value) { to.runtime.scheduler.continuous_batching = !parse_switch(value); },
     Command::serve},
    {"-kvu, --kv-unified", "", "All requests share one context. They always do",
     [](Options& /*to*/, Value value) { parse_switch(value); }, Command::serve},
    {"--max-queue", "N", "Requests of one tenant that may wait; more get a 503 (default: 256)",
     [](Options& to, Value value) { to.runtime.scheduler.max_waiting = parse_count(value, 1); },
     Command::serve},
    {"--context-shift", "", "When an answer fills the context, drop half of it and go on",
     [](Options& to, Value value) { to.defaults.shifts_context = parse_switch(value); }, Command::serve},
    {"--no-context-shift", "", "End the answer there (the default)",
     [](Options& to, Value value) { to.defaults.shifts_context = !parse_switch(value); }, Command::serve},
    {"--keep", "N", "The first tokens that a shift keeps; -1 is the whole prompt (default: 0)",
     [](Options& to, Value value) { to.defaults.kept_tokens = parse_limit(value); }, Command::serve},
});

/// Takes `llama-server`'s numbers.
void set_verbosity(Options& to, int32_t verbosity) {
    using enum log::Level;
    constexpr std::array kLevels{error, error, warning, info, debug};
    to.log_level = kLevels.at(std::clamp(verbosity, 0, 4));
    to.defaults.shows_prompts = to.log_level == debug;
}

constexpr auto kOutputFlags = std::to_array<Flag>({
    {"-v, --log-verbose, --verbose", "", "Log in detail",
     [](Options& to, Value value) {
         if (parse_switch(value)) set_verbosity(to, 4);
     }},
    {"-lv, --verbosity, --log-verbosity", "N",
     "Log errors (1), warnings too (2), information (3) or details (4)",
     [](Options& to, Value value) { set_verbosity(to, parse_integer(value, -1)); }, kEveryCommand,
     "LLAMA_LOG_VERBOSITY"},
    {"--log-disable", "", "Log only errors",
     [](Options& to, Value value) {
         if (parse_switch(value)) set_verbosity(to, 0);
     }},
    {"--log-file", "PATH", "Add the log to this file as well",
     [](Options& to, Value value) { to.log_file = parse_text(value); }, kEveryCommand, "LLAMA_LOG_FILE"},
    {"--log-colors", "[MODE]", "Colour the log: on, off or auto (default: auto, on a terminal)",
     [](Options& to, Value value) { to.log_style.colors = parse_switch_or_auto(value); }, kEveryCommand,
     "LLAMA_LOG_COLORS"},
    {"--log-timestamps", "", "Start each line of the log with the time",
     [](Options& to, Value value) { to.log_style.timestamps = parse_switch(value); }, kEveryCommand,
     "LLAMA_LOG_TIMESTAMPS"},
    {"--no-log-timestamps", "", "Do not (the default)",
     [](Options& to, Value value) { to.log_style.timestamps = !parse_switch(value); }},
    {"-dkvc, --dump-kv-cache", "", "Log the pages and the prefix tree after each request",
     [](Options& to, Value value) { to.runtime.scheduler.logs_cache = parse_switch(value); }, Command::serve},
});

const Flag& find_flag(std::string_view spelled, Command command) {
    std::string name(spelled);
    std::ranges::replace(name, '_', '-');
    if (const Flag* flag = flag_named(name, command)) return *flag;
    if (flag_named(name) != nullptr)
        throw Error(ErrorKind::invalid,
                    fmt::format("{} is a flag of another command: --help lists this one's", spelled));
    throw Error(ErrorKind::invalid, fmt::format("there is no flag {}: --help lists them", spelled));
}

/// A negative number is no flag, and nor is a question that starts with a dash.
bool is_flag(std::string_view name) {
    const size_t letter = name.find_first_not_of('-');
    return (letter == 1 || letter == 2) && std::isalpha(static_cast<unsigned char>(name[letter])) != 0 &&
           !name.contains(' ');
}

}  // namespace

std::string_view Flag::long_name() const {
    return names.substr(names.rfind("--"));
}

bool Flag::is_for(Command command) const {
    // So that one word turns a server's command line into a check of it.
    if (command == Command::check && is_for(Command::serve)) return true;
    return only ? is_among(command, *only) : !is_among(command, Command::completion | Command::reference);
}

std::vector<std::string_view> Flag::all_names() const {
    return names | std::views::split(std::string_view(", ")) |
           std::views::transform([](auto name) { return std::string_view(name); }) |
           std::ranges::to<std::vector>();
}

std::string Flag::env() const {
    if (renamed_env == kNoVariable) return {};
    return renamed_env.empty() ? variable_for(long_name()) : std::string(renamed_env);
}

std::vector<std::string> Flag::variables() const {
    if (renamed_env == kNoVariable) return {};
    std::vector<std::string> all{env()};
    for (const std::string_view name : all_names()) {
        if (name.starts_with("--")) all.push_back(variable_for(name));
    }
    return all;
}

std::string variable_for(std::string_view long_name) {
    std::string variable = "LLAMA_ARG_";
    for (const char letter : long_name.substr(2)) {
        variable += letter == '-' ? '_' : static_cast<char>(std::toupper(letter));
    }
    return variable;
}

std::string_view environment(const std::string& variable) {
    const char* value =
        std::getenv(variable.c_str());  // NOLINT(concurrency-mt-unsafe): only main() sets any.
    return value == nullptr ? "" : value;
}

const Flag* flag_named(std::string_view name, std::optional<Command> command) {
    const std::string listed = fmt::format(" {},", name);
    for (const FlagGroup& group : flag_groups()) {
        for (const Flag& flag : group.flags) {
            if ((!command || flag.is_for(*command)) && fmt::format(" {},", flag.names).contains(listed))
                return &flag;
        }
    }
    return nullptr;
}

bool is_model_flag(const Flag& flag) {
    const auto is_one_of = [&](std::initializer_list<std::string_view> names) {
        return std::ranges::contains(names, flag.long_name());
    };
    if (is_one_of({"--alias", "--tags", "--sleep-idle-seconds", "--cache-prompt", "--no-cache-prompt",
                   "--reverse-prompt", "--spm-infill", "--cache-ram"}))
        return true;
    if (is_one_of({"--hf-token", "--list-devices", "--embedding-model", "--rerank-model"})) return false;
    const std::array<std::span<const Flag>, 6> of_the_process{
        command_flags(), connection_flags(), kStoreFlags, server_flags(), router_flags(), kOutputFlags};
    return !std::ranges::contains(of_the_process | std::views::join, flag.long_name(), &Flag::long_name);
}

std::span<const FlagGroup> flag_groups() {
    static const auto groups = std::to_array<FlagGroup>({
        {"Command", command_flags()},
        {"Server or store", connection_flags()},
        {"Model", kModelFlags},
        {"Compute", kComputeFlags},
        {"Engine", kEngineFlags},
        {"Loading", loading_flags()},
        {"RoPE", rope_flags()},
        {"GPUs", gpu_flags()},
        {"Adapters", adapter_flags()},
        {"Store", kStoreFlags},
        {"Checkpoints", kCheckpointFlags},
        {"Chat", chat_flags()},
        {"Sampling", sampling_flags()},
        {"Embeddings", embedding_flags()},
        {"Images", image_flags()},
        {"Speculation", speculation_flags()},
        {"Server", server_flags()},
        {"Many models", router_flags()},
        {"Scheduling", kSchedulingFlags},
        {"Output", kOutputFlags},
    });
    return groups;
}

std::vector<std::string> with_long_names(std::span<const std::string> arguments, Command command) {
    std::vector<std::string> renamed(std::from_range, arguments);
    for (size_t i = 0; i < renamed.size() && renamed[i] != "--"; ++i) {
        const std::string name = renamed[i].substr(0, renamed[i].find('='));
        if (!is_flag(name) || std::ranges::contains(kInfoFlags, name)) continue;
        const Flag& flag = find_flag(name, command);
        const bool value_follows = !flag.value.empty() && name == renamed[i];
        renamed[i].replace(0, name.size(), flag.long_name());
        if (!value_follows) continue;
        const bool is_last = i + 1 == renamed.size() || is_flag(renamed[i + 1]);
        if (flag.value.starts_with('[') && is_last) {
            renamed[i] += "=on";
        } else {
            ++i;
        }
        if (flag.value.contains(' ') && i + 1 < renamed.size() && !is_flag(renamed[i + 1])) {
            renamed[i] += " " + renamed[i + 1];
            renamed.erase(renamed.begin() + static_cast<ptrdiff_t>(i + 1));
        }
    }
    return renamed;
}

}  // namespace reprise::cli
