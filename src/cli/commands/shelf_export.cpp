// `reprise doc export`.

#include <fmt/format.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <functional>
#include <nlohmann/json.hpp>

#include "base/log.h"
#include "base/os/file.h"
#include "cli/client/connection.h"
#include "cli/commands/commands.h"
#include "cli/commands/inputs.h"
#include "cli/commands/saved_chats.h"
#include "cli/commands/shelf_format.h"
#include "cli/exit_status.h"
#include "cli/terminal/progress_bar.h"
#include "cli/terminal/terminal.h"
#include "server/documents/document_export.h"

namespace reprise::cli {
namespace {

namespace fs = std::filesystem;

struct Exported : ShelfCounts {
    size_t damaged = 0;  ///< Documents and chats that were reported and left out.
};

/// Each document is fetched whole and on its own, so others may go on changing the shelf.
Exported write_shelf(const Options& options, const std::function<void(std::string_view)>& write) {
    const std::unique_ptr<Client> client = connect(options, ModelUse::never);
    const auto write_line = [&](const Json& line) { write(server::to_text(line) + '\n'); };
    const Json entries = client->list_documents({}).at("data");
    write_line({{"object", kShelfObject}, {"format", kShelfFormat}});

    Exported counts;
    ProgressBar bar(ProgressBar::Unit::files);
    // A backup is needed most when something is damaged, so that must not prevent it.
    const auto write_fetched = [&](size_t& count, const std::function<Json()>& fetch) {
        Json line;
        try {
            line = fetch();
        } catch (const Error& failure) {
            if (failure.kind() == ErrorKind::not_found) return;  // Someone has deleted it since.
            client->list_documents({.limit = 1});  // Throws if it is the server that has failed.
            bar.hide();
            log::error("{}", failure.what());
            ++counts.damaged;
            return;
        }
        write_line(line);
        ++count;
    };
    for (const Json& entry : entries) {
        write_fetched(counts.documents,
                      [&] { return server::export_json(client->export_document(entry.at("id"))); });
        bar.update("Exporting", counts.documents, entries.size());
    }
    for (const Json& store : client->export_vector_stores()) {
        write_line(store);
        ++counts.vector_stores;
    }
    const SavedChats chats(options.runtime.store, tenant_of(options.client));
    for (const SavedChats::Listed& chat : chats.list()) {
        write_fetched(counts.chats, [&]() -> Json {
            Json request = chats.load(chat.name);
            if (request.is_null()) throw Error(ErrorKind::not_found, "the chat has been removed");
            return {{"object", "chat"},
                    {"name", chat.name},
                    {"updated_at", chat.updated_at},
                    {"request", std::move(request)}};
        });
    }
    write_line({{"object", kShelfEndObject}, {"lines", counts.total()}});
    return counts;
}

/// A mistyped name, or an id in place of one, must not cost the user a file.
void require_replaceable(const fs::path& path) {
    if (std::error_code absent; !fs::exists(path, absent)) return;
    const std::string start = fmt::format(R"({{"object":"{}")", kShelfObject);
    std::string found(start.size(), '\0');
    found.resize(File::open(path).read(std::as_writable_bytes(std::span(found))));
    if (found.empty() || found == start) return;
    throw Error(ErrorKind::invalid,
                fmt::format("{} exists, and is no earlier export: name another file", path.string()));
}

/// An earlier export stays until this one is whole and on the disk.
Exported write_shelf_file(const Options& options, const fs::path& named) {
    if (std::error_code absent; fs::is_directory(named, absent))
        throw Error(ErrorKind::invalid, fmt::format("{} is a folder: name a file in it", named.string()));
    Exported counts;
    const auto write_to = [&](File& file) {
        counts =
            write_shelf(options, [&](std::string_view line) { file.write(std::as_bytes(std::span(line))); });
    };
    if (std::error_code absent; fs::is_other(named, absent)) {
        File pipe = File::create(named);
        write_to(pipe);
        return counts;
    }
    const fs::path path = fs::weakly_canonical(fs::absolute(named));
    require_replaceable(path);
    const fs::path temporary = path.parent_path() / fmt::format(".reprise-export.{}", getpid());
    const fs::path partial = path.native() + ".partial";
    require_replaceable(partial);
    replace_file(partial, temporary, [&] {
        File file = File::create(temporary);
        write_to(file);
        file.sync();
    });
    if (counts.damaged > 0 && fs::exists(path)) {
        remark(fmt::format("{} may hold what is damaged now, so it is kept, and this export is {}.",
                           named.string(), partial.string()));
    } else {
        Env::system().rename(partial, path);
    }
    sync_directory(path.parent_path());
    return counts;
}

}  // namespace

int export_shelf(const Options& options) {
    const std::string path = options.arguments.empty() ? kStandardInput : options.arguments.front();
    const bool is_piped = path == kStandardInput;
    if (path.empty() || (is_piped && isatty(STDOUT_FILENO) != 0))
        throw Error(ErrorKind::invalid, "give the FILE to write, or send the output to a pipe");
    const Exported counts = is_piped ? write_shelf(options, [](std::string_view line) { print(line); })
                                     : write_shelf_file(options, path);
    if (options.client.json && !is_piped) {
        print_line(server::to_text({{"file", path},
                                    {"documents", counts.documents},
                                    {"chats", counts.chats},
                                    {"vector_stores", counts.vector_stores}}));
    }
    remark(fmt::format("Exported {}, {} and {}.", counted(counts.documents, "document"),
                       counted(counts.chats, "chat"), counted(counts.vector_stores, "vector store")));
    return counts.damaged == 0 ? EXIT_SUCCESS : exit_status(ErrorKind::unavailable);
}

}  // namespace reprise::cli
