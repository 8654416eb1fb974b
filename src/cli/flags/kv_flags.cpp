#include "cli/flags/kv_flags.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "cli/flags/flag_groups.h"

namespace reprise::cli {
namespace {

// The batch sizes give the llama.cpp engine's default grid.
constexpr auto kKvFlagNames =
    std::to_array<std::string_view>({"--cache-type-k", "--cache-type-v", "--kernels", "--flash-attn",
                                     "--swa-full", "--prefix-grid", "--ubatch-size", "--batch-size"});

/// False for a line of a damaged file.
bool is_valid_kv_flag(const std::string& name, const std::string& value, Command command) try {
    const Flag* flag = flag_named(name, command);
    if (flag == nullptr || !is_kv_flag(*flag)) return false;
    Options scratch;
    flag->set(scratch, value);
    return true;
} catch (const Error&) {
    return false;
}

}  // namespace

bool is_kv_flag(const Flag& flag) {
    return std::ranges::contains(kKvFlagNames, flag.long_name()) ||
           std::ranges::contains(rope_flags(), flag.long_name(), &Flag::long_name);
}

app::KvFlags remembered_kv_flags(const Options& options) {
    using enum Command;
    if (!is_among(options.command, ask | Command::chat | warm | doc_add | doc_sync | doc_import |
                                       doc_convert | doc_ls | doc_show) ||
        !options.client.url.empty())
        return {};
    const std::filesystem::path& store = options.runtime.store;
    const std::optional<app::ModelChoice> model = options.model ? options.model : app::last_model(store);
    if (!model) return {};
    app::KvFlags flags = app::load_kv_flags(store, *model);
    // A remembered `--kernels exact` would keep the model off the GPU that the user now asks for.
    const bool places_model = options.given.contains("--n-gpu-layers") || options.given.contains("--device");
    std::erase_if(flags, [&](const auto& flag) {
        const auto& [name, value] = flag;
        return options.given.contains(name) || (places_model && name == "--kernels" && value == "exact") ||
               !is_valid_kv_flag(name, value, options.command);
    });
    return flags;
}

}  // namespace reprise::cli
