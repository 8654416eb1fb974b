// `reprise doc sync`: which of the documents are a folder's, and which of those may go.

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <filesystem>
#include <set>
#include <thread>

#include "base/log.h"
#include "cli/commands/commands.h"
#include "cli/commands/ingest.h"
#include "cli/commands/inputs.h"
#include "cli/commands/synced_folder.h"
#include "cli/signals.h"
#include "cli/terminal/terminal.h"
#include "documents/document_db.h"

namespace reprise::cli {
namespace {

/// Some documents, by whether their files are still there.
struct Tally {
    std::vector<std::string> kept;
    std::vector<std::string> gone;
};

/// Whether one of the files has the text of one of these documents.
bool has_text_of_any(const SyncedFolder& folder, std::span<const std::string> ids,
                     const std::map<std::string, Json>& entries) {
    std::set<std::string> hashes;
    for (const std::string& id : ids) {
        const server::Field entry(entries.at(id));
        hashes.insert({entry["hash"].string(), entry["original"]["hash"].string_or("")});
    }
    return std::ranges::any_of(folder.sources(), [&](const SourceFile& source) {
        try {
            const std::string bytes = bytes_of(source.file);
            return hashes.contains(documents::hash_of(bytes)) ||
                   hashes.contains(documents::hash_of(
                       documents::decode_text(bytes, source.file, {.filename = source.file})));
        } catch (const Error&) {
            return false;
        }
    });
}

/// What --delete removes. Throws if that would be all that the folder has given, as it is when a drive is not
/// mounted.
std::vector<std::string> plan_deletions(const SyncedFolder& folder,
                                        const std::map<std::string, Json>& entries, const Options& options) {
    const std::string& prefix = folder.prefix();
    Tally own;
    Tally unknown;  // Stored before sources were kept. Only a prefix suggests that they are this folder's.
    for (const auto& [id, entry] : entries) {
        const std::string source = server::Field(entry)["source"].string_or("");
        if (source.empty() ? prefix.empty() || !id.starts_with(prefix) : !folder.gave(id, source)) continue;
        Tally& tally = source.empty() ? unknown : own;
        (folder.has_file_for(id, source) ? tally.kept : tally.gone).push_back(id);
    }
    std::vector<std::string> gone = own.gone;
    gone.append_range(unknown.gone);
    if (options.client.forces || gone.empty()) return gone;
    // A text that is still there was only renamed.
    if (own.kept.empty() && unknown.kept.empty() && !has_text_of_any(folder, gone, entries)) {
        throw Error(
            ErrorKind::invalid,
            fmt::format("--delete would remove all {} of {}, so nothing is changed: check that it is the "
                        "right folder and is mounted, or give --force",
                        counted(gone.size(), "document"), options.arguments.front()));
    }
    // Another folder of the same name may have files of the same names, but hardly of the same texts.
    if (unknown.gone.empty() || has_text_of_any(folder, unknown.kept, entries)) return gone;
    remark(fmt::format("Keeping {} under {} whose source is not known. --force deletes them.",
                       counted(unknown.gone.size(), "document"), prefix));
    return own.gone;
}

/// Brings the documents in step with `folder`. If they were in step with `earlier`, only what has changed
/// since is looked at.
void sync_once(Ingest& ingest, SyncedFolder& folder, const SyncedFolder* earlier, const Options& options) {
    const std::filesystem::path path = options.arguments.front();
    const std::map<std::string, Json>& entries = ingest.list();
    // What could not be seen may well be there still.
    const char* outcome = options.client.deletes ? "; so nothing is deleted" : "";
    for (const std::string& fault : folder.errors())
        ingest.report_failure(path, {ErrorKind::unavailable, fault + outcome});
    std::vector<std::string> gone;
    if (options.client.deletes && folder.errors().empty()) {
        try {
            gone = plan_deletions(folder, entries, options);
        } catch (const Error& refusal) {
            if (earlier == nullptr) throw;
            ingest.report_failure(path, refusal);
        }
    }
    for (const auto& [inner, reason] : folder.skipped()) {
        if (earlier == nullptr || !earlier->skipped().contains(inner))
            ingest.report_skip(path / inner, reason);
    }

    // Storing comes first, so that a renamed file's state passes to its new id.
    ingest.store(folder.changed_since(earlier));
    folder.count_as_changed(ingest.report().retries);
    for (const std::string& id : gone) ingest.remove(id);
    ingest.prefill();
}

/// False if a stop signal has come.
bool rest_for(std::chrono::steady_clock::duration time) {
    const auto end = std::chrono::steady_clock::now() + time;
    while (stop_signal() == 0 && std::chrono::steady_clock::now() < end)
        std::this_thread::sleep_for(std::chrono::milliseconds(50));
    return stop_signal() == 0;
}

/// False if a stop signal comes first. A large folder is looked at less often, so that this takes at most a
/// twentieth of a core.
bool wait_for_change(const SyncedFolder& folder) {
    using std::chrono::steady_clock;
    for (auto start = steady_clock::now(); !folder.has_changed(); start = steady_clock::now()) {
        const steady_clock::duration least = std::chrono::milliseconds(500);
        if (!rest_for(std::max(least, 20 * (steady_clock::now() - start)))) return false;
    }
    return stop_signal() == 0;
}

/// An editor empties or removes a file for a moment as it saves it, which must not cost the document. A log
/// never comes to rest, so the wait is limited.
SyncedFolder list_at_rest(const Options& options, const FileUrls& urls) {
    constexpr int kMaxListings = 5;
    for (int listings = 1;; ++listings) {
        SyncedFolder folder(options, urls);
        if (!rest_for(std::chrono::milliseconds(300)) || !folder.has_changed() || listings == kMaxListings)
            return folder;
    }
}

/// Runs until a stop signal comes. It outlasts a server's restart, and a drive that is away for a while.
void watch_folder(Ingest& ingest, SyncedFolder synced, const Options& options) {
    remark(
        fmt::format("Watching {}. {}Ctrl-C stops.", options.arguments.front(),
                    options.client.deletes ? "" : "Without --delete, a removed file keeps its document. "));
    std::string last_failure;
    while (last_failure.empty() ? wait_for_change(synced) : rest_for(std::chrono::seconds(2))) {
        try {
            SyncedFolder folder = list_at_rest(options, ingest.urls());
            sync_once(ingest, folder, &synced, options);
            synced = std::move(folder);
            last_failure.clear();
        } catch (const std::runtime_error& failure) {
            if (stop_signal() == 0 && std::exchange(last_failure, failure.what()) != failure.what())
                log::error("{}; trying again", failure.what());
        }
        ingest.finish(/*may_be_silent=*/true);
    }
}

}  // namespace

int sync_documents(const Options& options) {
    if (options.client.watches && options.client.is_dry_run)
        throw Error(ErrorKind::invalid, "--watch makes changes, and --dry-run makes none: give one of them");
    Ingest ingest(options);
    SyncedFolder folder(options, ingest.urls());
    sync_once(ingest, folder, /*earlier=*/nullptr, options);
    const int status = ingest.finish();
    if (!options.client.watches) return status;
    watch_folder(ingest, std::move(folder), options);
    return EXIT_SUCCESS;
}

}  // namespace reprise::cli
