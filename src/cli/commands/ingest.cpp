#include "cli/commands/ingest.h"

#include <fmt/format.h>

#include <ranges>
#include <set>
#include <utility>

#include "app/prefill_plan.h"
#include "base/log.h"
#include "cli/client/reply_reader.h"
#include "cli/commands/added_files.h"
#include "cli/commands/inputs.h"
#include "cli/terminal/terminal.h"
#include "documents/document_db.h"
#include "documents/original.h"

namespace reprise::cli {
namespace {

uint64_t tokens_to_prefill(const Json& entry) {
    return entry.at("tokens").get<uint64_t>() - entry.at("cached_tokens").get<uint64_t>();
}

ModelUse model_use_of(const ClientOptions& options) {
    if (options.is_dry_run) return ModelUse::never;
    return options.reads ? ModelUse::if_known : ModelUse::if_named;
}

std::optional<std::string> hash_in(const Json& entry) {
    return entry.is_null() ? std::nullopt : std::optional(entry.at("hash").get<std::string>());
}

Error changed_meanwhile(const std::string& name) {
    return {ErrorKind::unavailable,
            fmt::format(
                "someone else has just changed the document of {}, and it is left as it is: run this again",
                name)};
}

std::string source_in(const Json& entry) {
    return entry.is_null() ? "" : server::Field(entry)["source"].string_or("");
}

std::string use_for(const ClientOptions& options, const Json& entry) {
    if (!options.use.empty()) return options.use;
    return entry.is_null() ? "chat" : entry.at("for").get<std::string>();
}

Error taken(const Json& entry, Command command) {
    const std::string owner = source_in(entry);
    const char* flag = command == Command::doc_sync ? "--prefix" : "--id";
    return {
        ErrorKind::invalid,
        fmt::format("the id \"{}\" has another text, from {}: {}take it over with --force",
                    entry.at("id").get<std::string>(),
                    owner.empty() || owner == documents::kUpload ? "an upload" : owner,
                    command == Command::doc_import ? "" : fmt::format("choose another with {}, or ", flag))};
}

/// Whether reading `bytes` would give what the document has already. Converting may take minutes.
bool is_converted_from(const Json& entry, std::string_view bytes, const std::string& encoding) {
    const server::Field original = server::Field(entry)["original"];
    return original && original["hash"].string() == documents::hash_of(bytes) &&
           original["extractor"].integer() >= documents::kExtractorRevision &&
           original["encoding"].string_or("") == encoding;
}

/// Whether the stored text has pages of the same file that this reading lacks, as it does without
/// `tesseract`.
bool loses_pages(const Json& entry, const documents::FileInfo& file) {
    return !entry.is_null() && server::Field(entry)["original"]["hash"].string_or("") == file.hash &&
           file.unread_pages.size() > entry.at("unread_pages").size();
}

}  // namespace

Ingest::Ingest(const Options& options)
    : options_(options),
      model_use_(model_use_of(options.client)),
      urls_(/*names_host=*/!options.client.url.empty() || options.runtime.remote) {}

const std::map<std::string, Json>& Ingest::list() {
    if (listed_) return *listed_;
    Json reply = client().list_documents({});
    std::map<std::string, Json>& listed = listed_.emplace();
    for (const Json& entry : reply.at("data")) listed[entry.at("id")] = entry;
    return listed;
}

void Ingest::store(std::span<const SourceFile> sources) {
    constexpr size_t kMaxLookUps = 16;  // Each that misses searches all ids for near misses.
    if (sources.size() > kMaxLookUps) list();
    std::vector<SourceFile> added;
    for (const auto [done, source] : std::views::enumerate(sources)) {
        if (store_file(source) && !source.url.empty()) added.push_back(source);
        stored_.update("Storing", done + 1, sources.size());
    }
    stored_.clear();
    if (!options_.client.is_dry_run) remember_added(options_.runtime.store, added);
}

/// Runs `work`, which changes one document. A failure of that document alone is reported, and gives false.
bool Ingest::attempt(const std::string& name, const std::function<void()>& work) {
    try {
        work();
        return true;
    } catch (const DocumentChanged&) {
        report_failure(name, changed_meanwhile(name));
    } catch (const Error& failure) {
        if (failure.kind() != ErrorKind::invalid) throw;
        report_failure(name, {failure.kind(), fmt::format("{}: {}", name, failure.what())});
    }
    return false;
}

/// Returns whether the document now has the file's text.
bool Ingest::store_file(const SourceFile& source) {
    require_not_stopped();
    std::string bytes;
    try {
        bytes = bytes_of(source.file);
    } catch (const Error& failure) {
        report_failure(source.file, failure);
        return false;
    }
    const Json entry = find(source.id);
    if (!source.is_optional || !holds_private_key(bytes)) return store_bytes(source, std::move(bytes), entry);
    report_skip(source.file, Skip::secret);
    if (options_.client.deletes && !entry.is_null() && is_own(source, entry)) remove(source.id);
    return false;
}

bool Ingest::store_bytes(const SourceFile& source, std::string bytes, const Json& entry) {
    const ClientOptions& asked = options_.client;
    const bool owns = is_own(source, entry);
    const bool takes_over = owns || asked.forces || !asked.id.empty();
    const std::string url = source.url.empty() ? documents::kUpload : source.url;
    const std::string use = use_for(asked, entry);
    const std::string encoding = encoding_for(asked, entry);
    const bool is_intact = !entry.is_null() && entry.at("for") == use && is_sound(entry);
    if (is_intact && (owns || !takes_over) && is_converted_from(entry, bytes, encoding)) {
        warn_of_kept_unread_pages(entry);
        record(entry, "unchanged");
        return true;
    }

    documents::Document document{
        .info = {.id = source.id, .metadata = {.use = use, .source = takes_over ? url : source_in(entry)}}};
    try {
        convert_input(document, source.file, std::move(bytes), encoding);
    } catch (const documents::NotText& cause) {
        skip_file(source, cause, entry);
        return false;
    } catch (const Error& failure) {
        report_failure(source.file, failure);
        return false;
    }
    return attempt(source.file, [&] {
        const bool has_text = hash_in(entry) == document.info.hash;
        if (!takes_over && !has_text) throw taken(entry, options_.command);
        if (!takes_over && is_intact) {
            record(entry, "unchanged");
        } else {
            put(std::move(document), entry, /*is_same=*/has_text && is_intact);
        }
    });
}

/// An emptied file takes its document with it. If the file has turned binary, which is likelier to be damage,
/// or may not be the document's, the document stays, and that is a failure.
void Ingest::skip_file(const SourceFile& source, const documents::NotText& cause, const Json& entry) {
    using enum documents::NotText::Reason;
    const bool has_document = !entry.is_null() && is_own(source, entry);
    const bool may_delete = cause.reason() == empty && (!source_in(entry).empty() || options_.client.forces);
    if (options_.command != Command::doc_sync || (has_document && !may_delete)) {
        report_failure(source.file, cause);
    } else if (cause.reason() == empty) {
        report_skip(source.file, Skip::empty);
        if (has_document) remove(source.id);
    } else {
        report_skip(source.file, cause.reason() == picture ? Skip::picture : Skip::binary);
    }
}

/// An id that is free, or whose document's source is not known, goes to the first file that wants it.
bool Ingest::is_own(const SourceFile& source, const Json& entry) const {
    const std::string owner = source_in(entry);
    if (owner.empty()) return true;
    return source.url.empty() ? owner == documents::kUpload
                              : urls_.path_in(owner) == urls_.path_in(source.url);
}

void Ingest::restore(documents::Document document) {
    const std::string id = document.info.id;
    const Json entry = list().contains(id) ? list().at(id) : Json();
    attempt(id, [&] {
        const bool has_text = hash_in(entry) == document.info.hash;
        if (!entry.is_null() && !has_text && !options_.client.forces) throw taken(entry, options_.command);
        const bool is_same = has_text && is_sound(entry);
        const bool adds_original =
            is_same && entry.at("original").is_null() && !document.info.metadata.file.hash.empty();
        if (is_same && !adds_original && !options_.client.forces) {
            record(entry, "unchanged");
        } else {
            put(std::move(document), entry, is_same);
        }
    });
}

void Ingest::convert(const Json& entry) {
    const std::string id = entry.at("id");
    documents::Document document = client().export_document(id);
    const documents::FileInfo file = document.info.metadata.file;
    try {
        documents::read_original(document, documents::take_original(document), id,
                                 {file.name, file.media_type, encoding_for(options_.client, entry)});
    } catch (const Error& failure) {
        report_failure(id, failure);
        return;
    }
    document.info.created_at = document.info.updated_at = 0;  // So the store sets them.
    const bool is_same = hash_in(entry) == document.info.hash;
    attempt(id, [&] { put(std::move(document), entry, is_same); });
}

/// A text that `is_same` is stored for the sake of its source or its original.
void Ingest::put(documents::Document document, const Json& earlier, bool is_same) {
    if (!options_.client.forces && loses_pages(earlier, document.info.metadata.file)) {
        throw Error(ErrorKind::invalid,
                    "fewer of its pages can be read than before, so its document is kept: install tesseract");
    }
    if (!document.info.metadata.file.unread_pages.empty()) stored_.hide();
    warn_of_unread_pages(document.info.id, document);
    Json entry = earlier.is_null() ? Json{{"id", document.info.id}} : earlier;
    if (!options_.client.is_dry_run)
        entry = client().put_document({.document = std::move(document), .old_hash = hash_in(earlier)});
    const char* change = earlier.is_null() ? "added" : "updated";
    record(std::move(entry), is_same ? "unchanged" : change);
}

void Ingest::warn_of_kept_unread_pages(const Json& entry) {
    const std::vector<size_t> pages = entry.at("unread_pages");
    if (pages.empty()) return;
    stored_.hide();
    log::warning("{}: {}; `reprise doc convert` then reads it again", entry.at("id").get<std::string>(),
                 documents::describe_unread(pages));
}

void Ingest::record(Json entry, const char* change) {
    entry["change"] = change;
    tell(change, entry.at("id"));
    report_.entries.push_back(std::move(entry));
}

void Ingest::remove(const std::string& id) {
    try {
        if (!options_.client.is_dry_run) client().delete_document(id, hash_in(list().at(id)));
    } catch (const DocumentChanged&) {
        report_failure(id, changed_meanwhile(id));
        return;
    } catch (const Error& failure) {
        if (failure.kind() != ErrorKind::not_found) throw;
    }
    report_.deleted.push_back(id);
    tell("deleted", id);
}

/// The entries to prefill. Files that are added by name may evict other documents, but a folder's may not:
/// two folders would then evict each other at every sync.
std::vector<size_t> Ingest::plan() {
    if (!options_.client.reads || options_.client.is_dry_run) return {};
    std::vector<std::string> ids;
    std::vector<size_t> uncached;
    for (const Json& entry : report_.entries) {
        if (entry.at("cached") == false) uncached.push_back(ids.size());
        ids.push_back(entry.at("id"));
    }
    if (uncached.empty()) return {};
    const Json reply = client().plan_prefill(ids, /*may_evict=*/options_.command == Command::doc_add);
    report_.unread = reply.at("unread");
    if (reply.at("tokens") >= app::PrefillPlan::kNotableTokens || !report_.unread.empty())
        announce_plan(reply);

    const std::set<std::string> chosen = reply.at("read");
    std::erase_if(uncached, [&](size_t index) { return !chosen.contains(ids[index]); });
    return uncached;
}

void Ingest::prefill() {
    const std::vector<size_t> chosen = plan();
    uint64_t total = 0;
    for (const size_t index : chosen) total += tokens_to_prefill(report_.entries[index]);
    const std::string activity =
        chosen.size() == 1 ? "Reading " + report_.entries[chosen.front()].at("id").get<std::string>()
                           : "Reading " + counted(chosen.size(), "document");
    ProgressBar bar(ProgressBar::Unit::tokens);
    uint64_t done = 0;
    for (const size_t index : chosen) {
        Json& entry = report_.entries[index];
        const uint64_t share = tokens_to_prefill(entry);
        const auto show_progress = [&](size_t processed, size_t length) {
            bar.update(activity, done + share - std::min<uint64_t>(length - processed, share), total);
        };
        try {
            entry.update(client().prefill_document(entry.at("id"), show_progress));
        } catch (const Error& failure) {
            if (failure.kind() == ErrorKind::not_found) continue;  // Someone has deleted it since.
            if (failure.kind() != ErrorKind::invalid) throw;
            bar.hide();
            const std::string id = entry.at("id");
            report_failure(id, {failure.kind(), fmt::format("{}: {}", id, failure.what())});
        }
        done += share;
        report_.read_tokens += entry.value(Json::json_pointer("/timings/prompt_n"), 0UZ);
        report_.read_ms += entry.value(Json::json_pointer("/timings/prompt_ms"), 0.0);
    }
}

void Ingest::report_failure(const std::string& file, const Error& failure) {
    stored_.hide();
    log::error("{}", failure.what());
    report_.add_failure(file, failure);
}

void Ingest::report_skip(const std::string& file, Skip reason) {
    report_.add_skip(file, reason);
    if (reason != Skip::secret) return;
    stored_.hide();
    remark(fmt::format("Skipping {}, which looks like a secret. `reprise doc add` would store it.", file));
}

int Ingest::finish(bool may_be_silent) {
    const IngestReport report = std::exchange(report_, {});
    listed_.reset();
    if (report.is_empty() && may_be_silent) return report.status;
    if (client_ && !options_.client.is_dry_run) client_->index_documents();
    if (options_.client.json) print_line(server::to_text(report.json()));
    if (report.changes.empty() && report.skips.empty() && report.failures.size() == 1) return report.status;
    const bool takes_files = is_among(options_.command, Command::doc_add | Command::doc_sync);
    std::string summary = report.is_empty()
                              ? fmt::format("There are no {}.", takes_files ? "files" : "documents")
                              : report.summary();
    if (options_.client.is_dry_run)
        summary += " This was a dry run, so nothing has changed.";
    else if (options_.client.reads && !report.entries.empty() && !has_model(options_, model_use_))
        summary += " Nothing was read, as no model is named: give -m or -hf, now or with the first question.";
    remark(summary);
    return report.status;
}

Json Ingest::find(const std::string& id) {
    if (listed_) return listed_->contains(id) ? listed_->at(id) : Json();
    Client& connected =
        client();  // Outside the try: a missing model must not be taken for a missing document.
    try {
        Json entry = connected.get_document(id);
        if (entry.at("id") != id) return nullptr;  // Another spelling of a name is another file.
        entry.erase("text");
        entry.erase("page_starts");
        return entry;
    } catch (const Error& failure) {
        if (failure.kind() == ErrorKind::not_found) return nullptr;
        if (failure.kind() != ErrorKind::unavailable) throw;
    }
    // A document whose text is damaged is still listed.
    return list().contains(id) ? list().at(id) : Json();
}

/// Whether the stored text is still the one that its entry's hash stands for.
bool Ingest::is_sound(const Json& entry) {
    try {
        client().check_document(entry.at("id"), entry.at("hash"));
        return true;
    } catch (const Error& failure) {
        if (failure.kind() == ErrorKind::not_found)
            return true;  // Someone has just deleted it, and storing it again would undo that.
        if (failure.kind() != ErrorKind::unavailable) throw;
        return false;
    }
}

void Ingest::tell(const std::string& change, const std::string& id) {
    ++report_.changes[change];
    const bool is_noise = change == "unchanged" && options_.command != Command::doc_add;
    if (options_.client.json || is_noise) return;
    stored_.hide();
    print_line(fmt::format("{:<9} {}", change, id));
}

Client& Ingest::client() {
    if (!client_) client_ = connect(options_, model_use_);
    return *client_;
}

}  // namespace reprise::cli
