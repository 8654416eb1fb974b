#include "cli/commands/ingest.h"

#include <fmt/format.h>

#include <ranges>
#include <set>
#include <utility>

#include "app/prefill_plan.h"
#include "base/document_span.h"
#include "base/log.h"
#include "cli/commands/inputs.h"
#include "cli/exit_status.h"
#include "cli/signals.h"
#include "cli/terminal/terminal.h"
#include "documents/document.h"

namespace reprise::cli {
namespace {

uint64_t tokens_to_prefill(const Json& entry) {
    return entry.at("tokens").get<uint64_t>() - entry.at("cached_tokens").get<uint64_t>();
}

/// Tells the user what a plan of the HTTP API means.
void announce(const Json& plan) {
    if (const Json& read = plan.at("read"); !read.empty()) {
        const Json& seconds = plan.at("seconds");
        remark(fmt::format("To read: {} of {}, which need {} of state{}.",
                           counted(plan.at("tokens"), "token"), counted(read.size(), "document"),
                           size_text(plan.at("bytes")),
                           seconds.is_null() ? "" : " and about " + duration_text(seconds)));
    }
    if (plan.at("unread").empty()) return;
    const uint64_t used = plan.at("cached_bytes").get<uint64_t>() + plan.at("bytes").get<uint64_t>();
    remark(fmt::format(
        "No room for {}, which would need {} more: the cache keeps {} for documents, and others take {}. A "
        "document that is stored unread is read by its first question. A larger --cache-disk, or -ctk q8_0 "
        "-ctv q8_0, makes room.",
        counted(plan["unread"].size(), "document"), size_text(plan.at("unread_bytes")),
        size_text(plan.at("budget")), size_text(used)));
}

ModelUse model_use_of(const ClientOptions& options) {
    if (options.is_dry_run) return ModelUse::never;
    return options.reads ? ModelUse::if_known : ModelUse::if_named;
}

std::optional<std::string> hash_in(const Json& entry) {
    return entry.is_null() ? std::nullopt : std::optional(entry.at("hash").get<std::string>());
}

Error changed_meanwhile(const std::string& id) {
    return {ErrorKind::unavailable,
            fmt::format(
                "someone else has just changed the document \"{}\", and it is left as it is: run this again",
                id)};
}

Error taken(const SourceFile& source, const std::string& owner, Command command) {
    return {
        ErrorKind::invalid,
        fmt::format(
            "the id \"{}\" has another text, from {}: choose another with {}, or take it over with --force",
            source.id, owner == documents::kUpload ? "an upload" : owner,
            command == Command::doc_sync ? "--prefix" : "--id")};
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
    for (const auto [done, source] : std::views::enumerate(sources)) {
        if (stop_signal() != 0) throw Error(ErrorKind::unavailable, "stopped");
        std::string text;
        try {
            text = read_input(source.file);
        } catch (const Error& failure) {
            report_failure(source.file, failure);
            continue;
        }
        Json earlier = find(source.id);
        try {
            store(source, text, std::move(earlier));
        } catch (const DocumentChanged&) {
            report_failure(source.file, changed_meanwhile(source.id));
        } catch (const Error& failure) {
            if (failure.kind() != ErrorKind::invalid) throw;
            report_failure(source.file, {failure.kind(), fmt::format("{}: {}", source.file, failure.what())});
        }
        stored_.update("Storing", done + 1, sources.size());
    }
    stored_.clear();
}

void Ingest::store(const SourceFile& source, const std::string& text, Json entry) {
    const ClientOptions& asked = options_.client;
    const bool exists = !entry.is_null();
    std::string use = asked.use;
    if (use.empty()) use = exists ? entry.at("for").get<std::string>() : "chat";
    const bool has_text = exists && entry.at("hash") == to_hex(digest_of_text(text));
    const std::string owner = exists ? server::Field(entry)["source"].string_or("") : "";
    const bool is_own =
        source.url.empty() ? owner == documents::kUpload : urls_.path_in(owner) == urls_.path_in(source.url);
    // A document whose source is not known is taken over by the first file that has its id.
    const bool takes_over = !is_own && (owner.empty() || asked.forces || !asked.id.empty());
    if (!is_own && !takes_over && !has_text) throw taken(source, owner, options_.command);

    const char* change = exists ? "updated" : "added";
    const bool is_same = has_text && entry.at("for") == use && is_sound(entry);
    if (is_same) change = "unchanged";
    if (asked.is_dry_run) {
        if (!exists) entry = {{"id", source.id}};
    } else if (!is_same || takes_over) {
        entry = put({.id = source.id, .url = is_own || takes_over ? source.url : owner}, text, use, entry);
    }
    entry["change"] = change;
    if (asked.reads && !asked.is_dry_run && entry.at("cached") == false) uncached_.push_back(entries_.size());
    entries_.push_back(std::move(entry));
    tell(change, source.id);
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
    deleted_.push_back(id);
    tell("deleted", id);
}

/// The entries to prefill. Files that are added by name may evict other documents, but a folder's may not:
/// two folders would then evict each other at every sync.
std::vector<size_t> Ingest::plan() {
    if (uncached_.empty()) return {};
    std::vector<std::string> ids;
    for (const Json& entry : entries_) ids.push_back(entry.at("id"));
    const Json reply = client().plan_prefill(ids, /*may_evict=*/options_.command == Command::doc_add);
    unread_ = reply.at("unread");
    if (reply.at("tokens") >= app::PrefillPlan::kNotableTokens || !unread_.empty()) announce(reply);

    const std::set<std::string> chosen = reply.at("read");
    return {std::from_range, uncached_ | std::views::filter([&](size_t index) {
                                 return chosen.contains(entries_[index].at("id"));
                             })};
}

void Ingest::prefill() {
    const std::vector<size_t> chosen = plan();
    uint64_t total = 0;
    for (const size_t index : chosen) total += tokens_to_prefill(entries_[index]);
    const std::string activity = chosen.size() == 1
                                     ? "Reading " + entries_[chosen.front()].at("id").get<std::string>()
                                     : "Reading " + counted(chosen.size(), "document");
    ProgressBar bar(ProgressBar::Unit::tokens);
    uint64_t done = 0;
    for (const size_t index : chosen) {
        Json& entry = entries_[index];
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
        read_tokens_ += entry.value(Json::json_pointer("/timings/prompt_n"), 0UZ);
        read_ms_ += entry.value(Json::json_pointer("/timings/prompt_ms"), 0.0);
    }
}

void Ingest::report_failure(const std::string& file, const Error& failure) {
    stored_.hide();
    log::error("{}", failure.what());
    failures_.push_back({{"file", file}, {"message", failure.what()}});
    if (status_ == 0) status_ = exit_status(failure.kind());
}

int Ingest::finish() {
    if (options_.client.json) {
        print_line(server::to_text({{"object", "list"},
                                    {"data", entries_},
                                    {"deleted", deleted_},
                                    {"failed", failures_},
                                    {"unread", unread_}}));
    }
    if (entries_.empty() && deleted_.empty() && failures_.size() == 1) return status_;
    counts_["failed"] = failures_.size();
    std::vector<std::string> parts;
    for (const char* change : {"added", "updated", "unchanged", "deleted", "failed"}) {
        if (counts_[change] > 0) parts.push_back(fmt::format("{} {}", counts_[change], change));
    }
    std::string summary = parts.empty() ? "There are no files." : joined(parts, ", ") + '.';
    if (read_tokens_ > 0)
        summary += fmt::format(" Read {} in {:.2f} s.", counted(read_tokens_, "token"), read_ms_ / 1000);
    if (!unread_.empty()) summary += fmt::format(" Left {} unread.", counted(unread_.size(), "document"));
    if (options_.client.is_dry_run)
        summary += " This was a dry run, so nothing has changed.";
    else if (options_.client.reads && !entries_.empty() && !has_model(options_, model_use_))
        summary += " Nothing was read, as no model is named: give -m or -hf, now or with the first question.";
    remark(summary);
    return status_;
}

Json Ingest::find(const std::string& id) {
    if (listed_) return listed_->contains(id) ? listed_->at(id) : Json();
    Client& connected =
        client();  // Outside the try: a missing model must not be taken for a missing document.
    try {
        Json entry = connected.get_document(id);
        entry.erase("text");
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

Json Ingest::put(const SourceFile& source, const std::string& text, const std::string& use,
                 const Json& earlier) {
    return client().put_document({.id = source.id,
                                  .text = text,
                                  .use = use,
                                  .source = source.url.empty() ? documents::kUpload : source.url,
                                  .old_hash = hash_in(earlier)});
}

void Ingest::tell(const std::string& change, const std::string& id) {
    ++counts_[change];
    const bool is_noise = change == "unchanged" && options_.command == Command::doc_sync;
    if (options_.client.json || is_noise) return;
    stored_.hide();
    print_line(fmt::format("{:<9} {}", change, id));
}

Client& Ingest::client() {
    if (!client_) client_ = connect(options_, model_use_);
    return *client_;
}

}  // namespace reprise::cli
