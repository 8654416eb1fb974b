// `reprise doc sync`: which of the documents are a folder's, and which of those may go.

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "base/document_span.h"
#include "cli/commands/commands.h"
#include "cli/commands/ingest.h"
#include "cli/commands/inputs.h"
#include "cli/terminal/terminal.h"

namespace reprise::cli {
namespace {

/// With its slash, unless it is empty.
std::string prefix_for(const std::filesystem::path& folder, const ClientOptions& options) {
    const std::filesystem::path whole = (std::filesystem::absolute(folder) / "").lexically_normal();
    std::string prefix = id_for(options.prefix.value_or(whole.parent_path().filename()));
    if (!prefix.empty() && !prefix.ends_with('/')) prefix += '/';
    return prefix;
}

/// Some documents, by whether their files are still there.
struct Tally {
    std::vector<std::string> kept;
    std::vector<std::string> gone;
};

/// Whether one of the files has the text of one of these documents.
bool has_text_of_any(const SyncedFolder& folder, std::span<const std::string> ids,
                     const std::map<std::string, Json>& entries) {
    std::set<std::string> hashes;
    for (const std::string& id : ids) hashes.insert(entries.at(id).at("hash").get<std::string>());
    return std::ranges::any_of(folder.sources(), [&](const SourceFile& source) {
        try {
            return hashes.contains(to_hex(digest_of_text(read_input(source.file))));
        } catch (const Error&) {
            return false;
        }
    });
}

/// What --delete removes. Throws if that would be all that the folder has given, as it is when a drive is not
/// mounted.
std::vector<std::string> plan_deletions(const SyncedFolder& folder, const std::string& prefix,
                                        const std::map<std::string, Json>& entries, const Options& options) {
    Tally own;
    Tally unknown;  // Stored before sources were kept. Only a prefix suggests that they are this folder's.
    for (const auto& [id, entry] : entries) {
        const std::string source = server::Field(entry)["source"].string_or("");
        if (source.empty() ? prefix.empty() || !id.starts_with(prefix) : !folder.gave(id, source)) continue;
        Tally& tally = source.empty() ? unknown : own;
        (folder.has_file_for(id) ? tally.kept : tally.gone).push_back(id);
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

}  // namespace

int sync_documents(const Options& options) {
    const std::string& path = options.arguments.front();
    if (path.empty()) throw Error(ErrorKind::invalid, "the folder's name is empty");
    const std::string prefix = prefix_for(path, options.client);
    Ingest ingest(options);
    const SyncedFolder folder(path, prefix, options.runtime.store, ingest.urls());
    const std::map<std::string, Json>& entries = ingest.list();
    // What could not be seen may well be there still.
    const char* outcome = options.client.deletes ? "; so nothing is deleted" : "";
    for (const std::string& fault : folder.errors())
        ingest.report_failure(path, {ErrorKind::unavailable, fault + outcome});
    std::vector<std::string> gone;
    if (options.client.deletes && folder.errors().empty())
        gone = plan_deletions(folder, prefix, entries, options);

    // Storing comes first, so that a renamed file's state passes to its new id.
    ingest.store(folder.sources());
    for (const std::string& id : gone) ingest.remove(id);
    ingest.prefill();
    return ingest.finish();
}

}  // namespace reprise::cli
