#include "cli/intake.h"

#include <format>
#include <ranges>
#include <utility>

#include "cli/exit_status.h"
#include "cli/inputs.h"
#include "cli/signals.h"
#include "cli/terminal.h"
#include "core/key.h"
#include "core/log.h"

namespace reprise::cli {
namespace {

std::string hash_of(const std::string& text) {
    return to_hex(Hasher().bytes(std::as_bytes(std::span(text))).finish());
}

uint64_t tokens_to_read(const Json& entry) {
    return entry.at("tokens").get<uint64_t>() - entry.at("cached_tokens").get<uint64_t>();
}

}  // namespace

Intake::Intake(const Options& options)
    : options_(options), model_use_(options.client.reads ? ModelUse::if_known : ModelUse::if_named) {}

std::vector<std::string> Intake::list() {
    Json reply = client().call({.path = client::kDocuments});
    std::map<std::string, Json>& listed = listed_.emplace();
    for (const Json& entry : reply.at("data")) listed[entry.at("id")] = entry;
    return listed | std::views::keys | std::ranges::to<std::vector>();
}

void Intake::store(std::span<const Source> sources) {
    for (const auto [done, source] : std::views::enumerate(sources)) {
        if (stop_signal() != 0) throw Error(Fault::unavailable, "stopped");
        std::string text;
        try {
            text = read_input(source.file);
        } catch (const Error& failure) {
            report_failure(source.file, failure);
            continue;
        }
        store(source, std::move(text));
        stored_.update("Storing", done + 1, sources.size());
    }
    stored_.clear();
}

void Intake::store(const Source& source, std::string text) {
    Json entry = find(source.id);
    std::string use = options_.client.use;
    if (use.empty()) use = entry.is_null() ? "chat" : entry.at("for").get<std::string>();
    const bool is_same = !entry.is_null() && entry.at("hash") == hash_of(text) && entry.at("for") == use;
    const char* change = entry.is_null() ? "added" : "updated";
    if (is_same) change = "unchanged";
    try {
        if (!is_same) entry = put({{"id", source.id}, {"for", use}}, text, /*reads=*/false);
    } catch (const Error& failure) {
        if (failure.fault() != Fault::invalid) throw;
        report_failure(source.file, {failure.fault(), std::format("{}: {}", source.file, failure.what())});
        return;
    }
    entry["change"] = change;
    if (options_.client.reads && entry.at("cached") == false)
        unread_.push_back({entries_.size(), std::move(text)});
    entries_.push_back(std::move(entry));
    tell(change, source.id);
}

void Intake::remove(const std::string& id) {
    client().call({.method = api::Method::remove, .path = client::kDocuments, .id = id});
    deleted_.push_back(id);
    tell("deleted", id);
}

void Intake::read() {
    uint64_t total = 0;
    for (const Unread& unread : unread_) total += tokens_to_read(entries_[unread.entry]);
    const std::string activity =
        unread_.size() == 1 ? "Reading " + entries_[unread_.front().entry].at("id").get<std::string>()
                            : "Reading " + counted(unread_.size(), "document");
    ProgressBar bar(ProgressBar::Unit::tokens);
    uint64_t done = 0;
    for (const auto& [index, text] : unread_) {
        Json& entry = entries_[index];
        const uint64_t share = tokens_to_read(entry);
        const auto show_progress = [&](const Json& event) {
            const auto progress = event.find("prompt_progress");
            if (progress == event.end()) return;
            const uint64_t left =
                progress->at("total").get<uint64_t>() - progress->at("processed").get<uint64_t>();
            bar.update(activity, done + share - std::min(left, share), total);
        };
        try {
            entry.update(put(entry, text, /*reads=*/true, show_progress));
        } catch (const Error& failure) {
            if (failure.fault() != Fault::invalid) throw;
            bar.hide();
            const std::string id = entry.at("id");
            report_failure(id, {failure.fault(), std::format("{}: {}", id, failure.what())});
        }
        done += share;
        read_tokens_ += entry.value(Json::json_pointer("/timings/prompt_n"), 0UZ);
        read_ms_ += entry.value(Json::json_pointer("/timings/prompt_ms"), 0.0);
    }
}

void Intake::report_failure(const std::string& file, const Error& failure) {
    stored_.hide();
    log::error("{}", failure.what());
    failures_.push_back({{"file", file}, {"message", failure.what()}});
    if (status_ == 0) status_ = exit_status(failure.fault());
}

int Intake::finish() {
    if (options_.client.json) {
        print_line(api::to_text(
            {{"object", "list"}, {"data", entries_}, {"deleted", deleted_}, {"failed", failures_}}));
    }
    if (entries_.empty() && deleted_.empty() && failures_.size() == 1) return status_;
    counts_["failed"] = failures_.size();
    std::vector<std::string> parts;
    for (const char* change : {"added", "updated", "unchanged", "deleted", "failed"}) {
        if (counts_[change] > 0) parts.push_back(std::format("{} {}", counts_[change], change));
    }
    std::string summary = parts.empty() ? "There are no files." : joined(parts, ", ") + '.';
    if (read_tokens_ > 0)
        summary += std::format(" Read {} in {:.2f} s.", counted(read_tokens_, "token"), read_ms_ / 1000);
    if (options_.client.reads && !entries_.empty() && !has_model(options_, model_use_))
        summary += " Nothing was read, as no model is named: give -m or -hf, now or with the first question.";
    remark(summary);
    return status_;
}

Json Intake::find(const std::string& id) {
    if (listed_) return listed_->contains(id) ? listed_->at(id) : Json();
    Client& connected = client();  // A model that does not exist is not to pass for a document that does not.
    try {
        Json entry = connected.call({.path = client::kDocuments, .id = id});
        entry.erase("text");
        return entry;
    } catch (const Error& failure) {
        if (failure.fault() != Fault::not_found) throw;
        return nullptr;
    }
}

Json Intake::put(const Json& entry, const std::string& text, bool reads, const Client::OnEvent& on_event) {
    const Json body = {{"text", text}, {"for", entry.at("for")}, {"cache_prompt", reads}, {"stream", reads}};
    return client().call({.method = api::Method::put,
                          .path = client::kDocuments,
                          .id = entry.at("id"),
                          .body = api::to_text(body)},
                         on_event);
}

void Intake::tell(const std::string& change, const std::string& id) {
    ++counts_[change];
    const bool is_noise = change == "unchanged" && options_.command == Command::doc_sync;
    if (options_.client.json || is_noise) return;
    stored_.hide();
    print_line(std::format("{:<9} {}", change, id));
}

Client& Intake::client() {
    return client_ ? *client_ : client_.emplace(connect(options_, model_use_));
}

}  // namespace reprise::cli
