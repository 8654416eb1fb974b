// `reprise doc export`.

#include <fmt/format.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <functional>
#include <nlohmann/json.hpp>

#include "base/os/file.h"
#include "cli/client/connection.h"
#include "cli/commands/commands.h"
#include "cli/commands/inputs.h"
#include "cli/commands/saved_chats.h"
#include "cli/commands/shelf_format.h"
#include "cli/terminal/progress_bar.h"
#include "cli/terminal/terminal.h"
#include "server/documents/document_export.h"

namespace reprise::cli {
namespace {

namespace fs = std::filesystem;

/// Each document is fetched whole and on its own, so others may go on changing the shelf.
ShelfCounts write_shelf(const Options& options, const std::function<void(std::string_view)>& write) {
    const std::unique_ptr<Client> client = connect(options, ModelUse::never);
    const auto write_line = [&](const Json& line) { write(server::to_text(line) + '\n'); };
    const Json entries = client->list_documents({}).at("data");
    write_line({{"object", kShelfObject}, {"format", kShelfFormat}});

    ShelfCounts counts;
    ProgressBar bar(ProgressBar::Unit::files);
    for (const Json& entry : entries) {
        try {
            write_line(server::export_json(client->export_document(entry.at("id"))));
            bar.update("Exporting", ++counts.documents, entries.size());
        } catch (const Error& failure) {
            if (failure.kind() != ErrorKind::not_found) throw;  // Otherwise someone has deleted it since.
        }
    }
    const SavedChats chats(options.runtime.store, tenant_of(options.client));
    for (const SavedChats::Listed& chat : chats.list()) {
        Json request = chats.load(chat.name);
        if (request.is_null()) continue;
        write_line({{"object", "chat"},
                    {"name", chat.name},
                    {"updated_at", chat.updated_at},
                    {"request", std::move(request)}});
        ++counts.chats;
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
ShelfCounts write_shelf_file(const Options& options, const fs::path& named) {
    if (std::error_code absent; fs::is_directory(named, absent))
        throw Error(ErrorKind::invalid, fmt::format("{} is a folder: name a file in it", named.string()));
    ShelfCounts counts;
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
    replace_file(path, temporary, [&] {
        File file = File::create(temporary);
        write_to(file);
        file.sync();
    });
    sync_directory(path.parent_path());
    return counts;
}

}  // namespace

int export_shelf(const Options& options) {
    const std::string path = options.arguments.empty() ? kStandardInput : options.arguments.front();
    const bool is_piped = path == kStandardInput;
    if (path.empty() || (is_piped && isatty(STDOUT_FILENO) != 0))
        throw Error(ErrorKind::invalid, "give the FILE to write, or send the output to a pipe");
    const ShelfCounts counts = is_piped ? write_shelf(options, [](std::string_view line) { print(line); })
                                        : write_shelf_file(options, path);
    if (options.client.json && !is_piped) {
        print_line(server::to_text({{"file", path},
                                    {"documents", counts.documents},
                                    {"chats", counts.chats},
                                    {"vector_stores", counts.vector_stores}}));
    }
    remark(fmt::format("Exported {}, {} and {}.", counted(counts.documents, "document"),
                       counted(counts.chats, "chat"), counted(counts.vector_stores, "vector store")));
    return EXIT_SUCCESS;
}

}  // namespace reprise::cli
