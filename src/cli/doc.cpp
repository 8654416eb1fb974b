#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <format>

#include "cli/commands.h"
#include "cli/exit_status.h"
#include "cli/inputs.h"
#include "cli/intake.h"
#include "cli/terminal.h"
#include "core/log.h"
#include "documents/library.h"

namespace reprise::cli {
namespace {

namespace fs = std::filesystem;

Source source_of(const std::string& file, const std::string& id) {
    std::error_code ignored;
    if (fs::is_directory(file, ignored))
        throw Error(Fault::invalid, std::format("{} is a folder: `reprise doc sync` takes those", file));
    if (!id.empty()) return {.file = file, .id = id};
    if (file == kStandardInput) throw Error(Fault::invalid, "piped text has no name: give it one with --id");
    return {.file = file, .id = id_for(fs::path(file).filename())};
}

/// With its slash, unless it is empty.
std::string prefix_for(const fs::path& folder, const ClientOptions& options) {
    const fs::path whole = (fs::absolute(folder) / "").lexically_normal();
    std::string prefix = id_for(options.prefix.value_or(whole.parent_path().filename()));
    if (!prefix.empty() && !prefix.ends_with('/')) prefix += '/';
    return prefix;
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
            Source source = source_of(file, id);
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

int sync_documents(const Options& options) {
    const std::string& folder = options.arguments.front();
    if (folder.empty()) throw Error(Fault::invalid, "the folder's name is empty");
    const std::string prefix = prefix_for(folder, options.client);
    const auto [sources, faults] = list_files(folder, prefix, options.runtime.store);
    Intake intake(options);
    const std::vector<std::string> known = intake.list();
    // What could not be seen may well be there still.
    const char* outcome = options.client.deletes ? "; so nothing is deleted" : "";
    for (const std::string& fault : faults)
        intake.report_failure(folder, {Fault::unavailable, fault + outcome});
    intake.store(sources);
    for (const std::string& id : known) {
        const bool is_gone =
            id.starts_with(prefix) && !std::ranges::binary_search(sources, id, {}, &Source::id);
        if (is_gone && options.client.deletes && faults.empty()) intake.remove(id);
    }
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
    int status = EXIT_SUCCESS;
    for (const std::string& id : options.arguments) {
        try {
            const Json reply = client.call(call_for(api::Method::remove, id));
            print_line(options.client.json ? api::to_text(reply) : "deleted   " + id);
        } catch (const Error& failure) {
            if (failure.fault() != Fault::not_found) throw;
            log::error("{}", failure.what());
            status = exit_status(failure.fault());
        }
    }
    return status;
}

}  // namespace reprise::cli
