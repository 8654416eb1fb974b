#include "cli/commands/stored_inputs.h"

#include <fmt/format.h>
#include <unistd.h>

#include <filesystem>
#include <nlohmann/json.hpp>
#include <set>
#include <utility>

#include "base/http_client.h"
#include "base/log.h"
#include "cli/commands/added_files.h"
#include "cli/commands/file_filter.h"
#include "cli/commands/folder_files.h"
#include "cli/commands/inputs.h"
#include "cli/terminal/terminal.h"
#include "documents/document_db.h"
#include "documents/ids.h"

namespace reprise::cli {
namespace {

/// The file that a document came from, if this machine has it still.
std::optional<std::string> local_file_of(const std::string& source) {
    const std::optional<std::string> path = FileUrls(/*names_host=*/true).path_in(source);
    if (!path) return std::nullopt;
    for (const std::string& file : {*path, url_decode(*path)}) {
        std::error_code absent;
        if (std::filesystem::is_regular_file(file, absent) && access(file.c_str(), R_OK) == 0) return file;
    }
    return std::nullopt;
}

void refresh_document(Client& client, const Options& options, const Json& entry) {
    const server::Field fields(entry);
    const std::string id = fields["id"].string();
    const std::string source = fields["source"].string_or("");
    const std::optional<std::string> file = local_file_of(source);
    if (!file || !fields["original"]) return;
    std::string bytes = bytes_of(*file);
    if (documents::hash_of(bytes) == fields["original"]["hash"].string()) return;
    if (!was_added(options.runtime.store, {.file = *file, .id = id})) {
        log::warning("{} is not what its source {} holds now: `reprise doc add` or `doc sync` stores that",
                     id, *file);
        return;
    }
    documents::Document document{.info = {.id = id, .metadata = {.use = entry.at("for"), .source = source}}};
    try {
        if (holds_private_key(bytes)) {
            throw Error(
                ErrorKind::invalid,
                fmt::format("{} holds a private key: store it with `reprise doc add` if you mean to", *file));
        }
        convert_input(document, *file, std::move(bytes), encoding_for(options.client, entry));
    } catch (const Error& failure) {
        throw Error(failure.kind(),
                    fmt::format("the document \"{}\" is out of date, and {}", id, failure.what()));
    }
    if (document.info.hash != fields["hash"].string())
        remark(fmt::format("{} has changed, and is read again.", *file));
    warn_of_unread_pages(id, document);
    try {
        client.put_document({.document = std::move(document), .old_hash = fields["hash"].string()});
    } catch (const DocumentChanged&) {
        log::debug("someone else has just stored the document");
    }
}

}  // namespace

std::vector<Json> select_documents(Client& client, std::span<const std::string> patterns) {
    std::vector<Json> entries;
    std::set<std::string> ids;
    for (const std::string& pattern : patterns) {
        Json listed = client.list_documents({.patterns = {pattern}}).at("data");
        // A server that does not know `match` lists everything, and `doc rm` must not take that for matches.
        std::vector<documents::DocumentInfo> infos;
        for (const Json& entry : listed) infos.push_back({.id = entry.at("id")});
        const std::vector<const documents::DocumentInfo*> matches = documents::find_matching(infos, pattern);
        if (matches.empty()) documents::fail_unknown(pattern);
        for (const documents::DocumentInfo* match : matches) {
            if (ids.insert(match->id).second) entries.push_back(std::move(listed[match - infos.data()]));
        }
    }
    return entries;
}

std::vector<std::string> current_documents(Client& client, const Options& options,
                                           std::span<const std::string> patterns) {
    std::vector<std::string> ids;
    for (const Json& entry : select_documents(client, patterns)) {
        refresh_document(client, options, entry);
        ids.push_back(entry.at("id"));
    }
    return ids;
}

CurrentShelf current_shelf(Client& client, const Options& options, std::span<const std::string> patterns) {
    const Json entries =
        patterns.empty() ? client.list_documents({}).at("data") : Json(select_documents(client, patterns));
    CurrentShelf shelf;
    for (const Json& entry : entries) {
        try {
            refresh_document(client, options, entry);
            shelf.ids.push_back(entry.at("id"));
        } catch (const Error& failure) {
            if (failure.kind() == ErrorKind::unavailable) throw;
            log::error("{}", failure.what());
            shelf.is_whole = false;
        }
    }
    return shelf;
}

}  // namespace reprise::cli
