#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <format>

#include "cli/commands/commands.h"
#include "cli/exit_status.h"
#include "cli/commands/inputs.h"
#include "cli/commands/ingest.h"
#include "cli/terminal/terminal.h"
#include "documents/document_store.h"

namespace reprise::cli {
namespace {

namespace fs = std::filesystem;

Source source_of(const std::string& file, const std::string& id, const FileUrls& urls) {
    std::error_code ignored;
    if (fs::is_directory(file, ignored))
        throw Error(Fault::invalid, std::format("{} is a folder: `reprise doc sync` takes those", file));
    if (file != kStandardInput)
        return {
            .file = file, .id = id.empty() ? id_for(fs::path(file).filename()) : id, .url = urls.of(file)};
    if (id.empty()) throw Error(Fault::invalid, "piped text has no name: give it one with --id");
    return {.file = file, .id = id};
}

std::string cached_text(const Json& entry) {
    if (entry.at("cached") == true) return joined(entry.at("cached_in").get<std::vector<std::string>>(), "+");
    const size_t percent =
        100 * entry.at("cached_tokens").get<size_t>() / std::max(entry.at("tokens").get<size_t>(), 1UZ);
    return percent == 0 ? "no" : std::format("{}%", percent);
}

void print_table(const Json& entries) {
    const bool knows_tokens = !entries.front().at("tokens").is_null();
    const auto row = [&](std::string_view size, std::string_view tokens, std::string_view cached,
                         std::string_view updated, std::string_view id) {
        const std::string state = knows_tokens ? std::format("{:>8}  {:<8}  ", tokens, cached) : "";
        return std::format("{:>9}  {}{:<16}  {}", size, state, updated, id);
    };
    print_line(row("SIZE", "TOKENS", "CACHED", "UPDATED", "ID"), Tone::bold);
    for (const Json& entry : entries) {
        print_line(row(size_text(entry.at("bytes")), entry.at("tokens").dump(),
                       knows_tokens ? cached_text(entry) : "", time_text(entry.at("updated_at")),
                       entry.at("id").get<std::string>()));
    }
}

/// An empty one would name the whole list.
client::Call call_for(api::Method method, const std::string& id) {
    documents::require_valid_id(id);
    return {.method = method, .path = client::kDocuments, .id = id};
}

}  // namespace

int add_documents(const Options& options) {
    const std::string& id = options.client.id;
    if (!id.empty()) documents::require_valid_id(id);
    if (!id.empty() && options.arguments.size() > 1)
        throw Error(Fault::invalid, "--id names one document: give one file with it");
    Intake intake(options);
    std::vector<Source> sources;
    for (const std::string& file : options.arguments) {
        try {
            Source source = source_of(file, id, intake.urls());
            if (std::ranges::contains(sources, source.id, &Source::id)) {
                throw Error(Fault::invalid,
                            std::format("{} has the name of an earlier file: add it alone, with --id", file));
            }
            sources.push_back(std::move(source));
        } catch (const Error& mistake) {
            intake.report_failure(file, mistake);
        }
    }
    intake.store(sources);
    intake.read();
    return intake.finish();
}

int list_documents(const Options& options) {
    const Json reply = connect(options, ModelUse::if_named).call({.path = client::kDocuments});
    if (options.client.json) {
        print_line(api::to_text(reply));
    } else if (reply.at("data").empty()) {
        remark("There are no documents. `reprise doc add FILE` stores one.");
    } else {
        print_table(reply["data"]);
    }
    return EXIT_SUCCESS;
}

int show_document(const Options& options) {
    const client::Call call = call_for(api::Method::get, options.arguments.front());
    const Json reply =
        connect(options, options.client.json ? ModelUse::if_named : ModelUse::never).call(call);
    print(options.client.json ? api::to_text(reply) + '\n' : reply.at("text").get<std::string>());
    return EXIT_SUCCESS;
}

int remove_documents(const Options& options) {
    Client client = connect(options, ModelUse::never);
    return for_each_named(options.arguments, [&](const std::string& id) {
        const Json reply = client.call(call_for(api::Method::remove, id));
        print_line(options.client.json ? api::to_text(reply) : "deleted   " + id);
    });
}

int share_documents(const Options& options) {
    Client client = connect(options, ModelUse::never);
    std::vector<std::string> ids = options.arguments;
    if (ids.empty()) {
        const Json listing = client.call({.path = client::kDocuments});
        for (const Json& entry : listing.at("data")) {
            if (entry.at("shared").is_null())
                throw Error(Fault::invalid,
                            "there is no remote to share documents with: give --cache-remote");
            if (entry.at("shared") == false) ids.push_back(entry.at("id"));
        }
        if (ids.empty()) remark("There is no document that the remote lacks.");
    }
    return for_each_named(ids, [&](const std::string& id) {
        client::Call call = call_for(api::Method::post, id);
        call.body = "{}";
        call.query = {{"action", "share"}};
        const Json reply = client.call(call);
        print_line(options.client.json ? api::to_text(reply) : "shared    " + id);
    });
}

}  // namespace reprise::cli
