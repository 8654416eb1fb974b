#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "app/model_options.h"
#include "app/models/model_manager.h"
#include "app/search_service.h"
#include "base/log.h"
#include "documents/document.h"
#include "server/http/server.h"
#include "server/request_context.h"

namespace reprise::cli {

/// Each is a bit, so that a flag can name all that take it.
enum class Command : uint32_t {
    ask = 1U << 0U,
    chat = 1U << 1U,
    serve = 1U << 2U,
    warm = 1U << 3U,
    doc_add = 1U << 4U,
    doc_sync = 1U << 5U,
    doc_ls = 1U << 6U,
    doc_show = 1U << 7U,
    doc_rm = 1U << 8U,
    cache_stats = 1U << 9U,
    cache_why = 1U << 10U,
    cache_clear = 1U << 11U,
    cache_verify = 1U << 12U,
    completion = 1U << 13U,
    reference = 1U << 14U,
    doc_share = 1U << 15U,
    chats_ls = 1U << 16U,
    chats_rm = 1U << 17U,
    tenant_ls = 1U << 18U,
    tenant_mv = 1U << 19U,
    check = 1U << 20U,
    doc_export = 1U << 21U,
    doc_import = 1U << 22U,
    doc_convert = 1U << 23U,
    model_ls = 1U << 24U,
    model_pull = 1U << 25U,
    model_rm = 1U << 26U,
    search = 1U << 27U,
    model_show = 1U << 28U,
    model_ps = 1U << 29U,
};

constexpr Command operator|(Command a, Command b) {
    return static_cast<Command>(std::to_underlying(a) | std::to_underlying(b));
}

constexpr bool is_among(Command command, Command set) {
    return (set | command) == set;
}

/// Of the commands that call the API, on a server or on the local store.
struct ClientOptions {
    std::string url;  ///< Empty for the local store.
    std::string key;
    std::string tenant;
    bool json = false;

    std::vector<std::string> documents;  ///< The ids and globs that -d names.
    std::vector<std::string> images;     ///< The files that --image names.
    std::string id;
    std::optional<std::string> prefix;  ///< Of the ids of a folder's files.
    std::string use;                    ///< "chat", "completion", or empty for the command's default.
    documents::DocumentRange range;     ///< That `doc ls` lists.
    std::optional<size_t> max_hits;     ///< Of `search`.
    bool reads = true;
    bool deletes = false;
    bool forces = false;
    bool is_dry_run = false;
    std::string encoding;  ///< Of the files that are not Unicode. Empty to detect it.
    std::vector<std::string> includes;
    std::vector<std::string> excludes;
    bool ignores = true;  ///< Whether `doc sync` leaves out what git ignores, and dependencies.
    bool watches = false;

    /// The ids and globs of --search. Empty if it names none, and absent without the flag.
    std::optional<std::vector<std::string>> search;
    bool cites = false;

    std::string system;
    std::string session;
    bool resumes = false;

    bool each = false;
    bool csv = false;
    std::string questions;  ///< The file that --questions names.

    std::string prompt;
    std::string route;

    size_t misses = 5;
    bool all_tenants = false;
};

struct Flag;

/// A flag with its value, from the command line, the environment, a preset or the store.
struct Setting {
    const Flag* flag;
    std::string value;
    std::string given_as;  ///< Empty if the store has remembered it.
};
using Settings = std::vector<Setting>;

/// What the command line and the environment ask for.
struct Options : app::ModelOptions {
    Command command = Command::ask;
    std::vector<std::string> arguments;   ///< The words after the command that are not flags.
    std::optional<log::Level> log_level;  ///< If absent, the command's default.
    log::Style log_style;
    std::filesystem::path log_file;
    bool flash = false;
    bool lists_devices = false;

    /// The long names of the flags that were given, on the command line or by their variables.
    std::set<std::string, std::less<>> given;
    Settings settings;                  ///< Those flags with their values, in order.
    std::vector<std::string> warnings;  ///< About flags that were accepted and ignored.

    std::string hub_file;
    std::string hub_token;
    std::set<std::string, std::less<>> speculation_types;  ///< The names that --spec-type lists.
    std::string schema;  ///< The JSON Schema that the default grammar was made from, if any.

    // Only for `serve`. `check` takes their flags too, and opens no port.
    server::ListenOptions listening;
    server::Features features;
    app::ModelManagerOptions manager;
    std::filesystem::path slot_folder;
    std::filesystem::path models_folder;
    std::filesystem::path models_preset;

    app::SearchOptions search;
    ClientOptions client;
};

}  // namespace reprise::cli
