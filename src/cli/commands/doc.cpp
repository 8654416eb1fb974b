#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <set>

#include "cli/commands/commands.h"
#include "cli/commands/ingest.h"
#include "cli/commands/inputs.h"
#include "cli/commands/stored_inputs.h"
#include "cli/exit_status.h"
#include "cli/terminal/terminal.h"
#include "documents/ids.h"

namespace reprise::cli {
namespace {

namespace fs = std::filesystem;

SourceFile source_of(const std::string& file, const std::string& id, const FileUrls& urls) {
    std::error_code ignored;
    if (fs::is_directory(file, ignored))
        throw Error(ErrorKind::invalid, fmt::format("{} is a folder: `reprise doc sync` takes those", file));
    if (file != kStandardInput)
        return {
            .file = file, .id = id.empty() ? id_for(fs::path(file).filename()) : id, .url = urls.of(file)};
    if (id.empty()) throw Error(ErrorKind::invalid, "piped text has no name: give it one with --id");
    return {.file = file, .id = id};
}

std::string cached_text(const Json& entry) {
    if (!entry.at("cached_in").empty())
        return joined(entry["cached_in"].get<std::vector<std::string>>(), "+");
    if (entry.at("cached") == true) return "no need";  // It is shorter than the prefix grid.
    const size_t percent =
        100 * entry.at("cached_tokens").get<size_t>() / std::max(entry.at("tokens").get<size_t>(), 1UZ);
    return percent == 0 ? "no" : fmt::format("{}%", percent);
}

/// An id says little of an upload, and nothing of pages that are missing.
std::string described_id(const Json& entry) {
    std::string text = entry.at("id");
    if (const Json& name = entry.at("filename"); !name.is_null()) text += "  " + name.get<std::string>();
    if (const size_t unread = entry.at("unread_pages").size(); unread > 0)
        text += fmt::format("  ({} of {} not read)", unread, counted(entry.at("pages"), "page"));
    return text;
}

/// Calls `work` with each id that the arguments name or match, as for_each_named() does.
int for_each_document(Client& client, std::span<const std::string> patterns,
                      const std::function<void(const std::string&)>& work) {
    std::vector<std::string> ids;
    const int status = for_each_named(patterns, [&](const std::string& pattern) {
        // A plain id is not looked up: a deletion that was interrupted is finished by the next.
        if (!documents::is_glob(pattern)) {
            documents::require_valid_id(pattern);
            ids.push_back(pattern);
            return;
        }
        for (const Json& entry : select_documents(client, {&pattern, 1})) ids.push_back(entry.at("id"));
    });
    std::set<std::string> done;
    const int later = for_each_named(ids, [&](const std::string& id) {
        if (done.insert(id).second) work(id);
    });
    return status != 0 ? status : later;
}

void print_table(const Json& entries) {
    const bool knows_tokens = !entries.front().at("tokens").is_null();
    const auto row = [&](std::string_view size, std::string_view tokens, std::string_view cached,
                         std::string_view updated, std::string_view id) {
        const std::string state = knows_tokens ? fmt::format("{:>8}  {:<8}  ", tokens, cached) : "";
        return fmt::format("{:>9}  {}{:<16}  {}", size, state, updated, id);
    };
    print_line(row("SIZE", "TOKENS", "CACHED", "UPDATED", "ID"), TextStyle::bold);
    for (const Json& entry : entries) {
        print_line(row(size_text(entry.at("bytes")), entry.at("tokens").dump(),
                       knows_tokens ? cached_text(entry) : "", time_text(entry.at("updated_at")),
                       described_id(entry)));
    }
}

}  // namespace

int add_documents(const Options& options) {
    const std::string& id = options.client.id;
    if (!id.empty()) documents::require_valid_id(id);
    if (!id.empty() && options.arguments.size() > 1)
        throw Error(ErrorKind::invalid, "--id names one document: give one file with it");
    Ingest ingest(options);
    std::vector<SourceFile> sources;
    for (const std::string& file : options.arguments) {
        try {
            SourceFile source = source_of(file, id, ingest.urls());
            if (std::ranges::contains(sources, source.id, &SourceFile::id)) {
                throw Error(ErrorKind::invalid,
                            fmt::format("{} has the name of an earlier file: add it alone, with --id", file));
            }
            sources.push_back(std::move(source));
        } catch (const Error& mistake) {
            ingest.report_failure(file, mistake);
        }
    }
    ingest.store(sources);
    ingest.prefill();
    return ingest.finish();
}

int convert_documents(const Options& options) {
    Ingest ingest(options);
    std::vector<Json> entries = select_documents(ingest.client(), options.arguments);
    if (options.arguments.empty()) entries.assign_range(ingest.list() | std::views::values);
    const size_t bare =
        std::erase_if(entries, [](const Json& entry) { return entry.at("original").is_null(); });
    if (bare > 0) remark(fmt::format("Leaving {} for which no original is kept.", counted(bare, "document")));
    for (const Json& entry : entries) ingest.convert(entry);
    ingest.prefill();
    return ingest.finish();
}

int list_documents(const Options& options) {
    documents::DocumentRange range = options.client.range;
    range.patterns = options.arguments;
    const Json reply = connect(options, ModelUse::if_named)->list_documents(range);
    if (options.client.json) {
        print_line(server::to_text(reply));
    } else if (reply.at("data").empty()) {
        remark(range.prefix.empty() && range.after.empty() && range.patterns.empty()
                   ? "There are no documents. `reprise doc add FILE` stores one."
                   : "There are no such documents.");
    } else {
        print_table(reply["data"]);
        if (reply.value("has_more", false))
            remark(fmt::format("There are more: add --after {:?}", reply.at("last_id").get<std::string>()));
    }
    return EXIT_SUCCESS;
}

int show_document(const Options& options) {
    const std::string& id = options.arguments.front();
    documents::require_valid_id(id);  // In a URL, an empty id would name the whole list.
    const Json reply =
        connect(options, options.client.json ? ModelUse::if_named : ModelUse::never)->get_document(id);
    print(options.client.json ? server::to_text(reply) + '\n' : reply.at("text").get<std::string>());
    return EXIT_SUCCESS;
}

int remove_documents(const Options& options) {
    const std::unique_ptr<Client> client = connect(options, ModelUse::never);
    return for_each_document(*client, options.arguments, [&](const std::string& id) {
        const Json reply = client->delete_document(id, /*hash=*/std::nullopt);
        print_line(options.client.json ? server::to_text(reply) : "deleted   " + id);
    });
}

int share_documents(const Options& options) {
    const std::unique_ptr<Client> client = connect(options, ModelUse::never);
    std::vector<std::string> ids = options.arguments;
    if (ids.empty()) {
        const Json listing = client->list_documents({});
        for (const Json& entry : listing.at("data")) {
            if (entry.at("shared").is_null())
                throw Error(ErrorKind::invalid,
                            "there is no remote to share documents with: give --cache-remote");
            if (entry.at("shared") == false) ids.push_back(entry.at("id"));
        }
        if (ids.empty()) remark("There is no document that the remote lacks.");
    }
    return for_each_document(*client, ids, [&](const std::string& id) {
        const Json reply = client->share_document(id);
        print_line(options.client.json ? server::to_text(reply) : "shared    " + id);
    });
}

}  // namespace reprise::cli
