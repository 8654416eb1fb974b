#include "documents/replica.h"

#include <fmt/format.h>

#include <algorithm>
#include <mutex>
#include <random>
#include <ranges>
#include <utility>

#include "base/key.h"
#include "base/log.h"
#include "base/strings.h"
#include "cache/remote/removal.h"
#include "documents/serialized_document.h"

namespace reprise::documents {
namespace {

using remote::Bucket;
using remote::Retention;
using remote::Timeout;

constexpr const char* kFolder = "v1/documents";

/// An object that gets a new random value after each change, so that idle servers need to poll only this.
constexpr const char* kChangeMarker = "v1/beacon/documents";

/// A server may crash between a change and the update of the marker, so everything is compared this often
/// anyway.
constexpr std::chrono::seconds kMaxSyncInterval{60};

constexpr size_t kDownloadBatch = 16;

std::string name_in_bucket(const DocumentVersion& doc) {
    return fmt::format("{}/{}-{:016x}-{}", kFolder, to_hex(doc.name), doc.version,
                       doc.is_deleted ? "deleted" : "text");
}

/// The remote's versions of the documents whose names start with `prefix`.
std::map<DocumentName, std::vector<DocumentVersion>> list_versions(Bucket& bucket, std::string prefix,
                                                                   const Timeout& timeout) {
    constexpr size_t kNameDigits = 2 * sizeof(DocumentName);
    constexpr size_t kVersionDigits = 16;
    std::map<DocumentName, std::vector<DocumentVersion>> versions;
    for (const std::string& entry :
         bucket.entries({.folder = kFolder, .prefix = std::move(prefix)}, timeout)) {
        if (entry.size() <= kNameDigits + kVersionDigits) continue;
        const DocumentVersion doc{
            .name = from_hex<DocumentName>(entry.substr(0, kNameDigits)).value_or(DocumentName()),
            .version = parse_number<int64_t>(entry.substr(kNameDigits + 1, kVersionDigits), 16).value_or(0),
            .is_deleted = entry.ends_with("deleted")};
        if (name_in_bucket(doc).ends_with("/" + entry)) versions[doc.name].push_back(doc);
    }
    return versions;
}

void remove_outdated(Bucket& bucket, const std::map<DocumentName, std::vector<DocumentVersion>>& versions,
                     const Timeout& timeout) {
    std::vector<std::string> names;
    for (const std::vector<DocumentVersion>& history : versions | std::views::values)
        names.append_range(history | std::views::take(history.size() - 1) |
                           std::views::transform(name_in_bucket));
    bucket.remove(names, timeout);
}

void put(Bucket& bucket, std::string name, std::vector<std::byte> bytes, Retention retention,
         const Timeout& timeout) {
    const remote::BucketObject upload{.name = std::move(name), .bytes = std::move(bytes)};
    bucket.put({&upload, 1}, retention, timeout);
}

void update_change_marker(Bucket& bucket, const Timeout& timeout) {
    std::random_device random;
    const std::string value = fmt::format("{:08x}{:08x}", random(), random());
    put(bucket, kChangeMarker, {std::from_range, std::as_bytes(std::span(value))}, Retention::urgent,
        timeout);
}

std::string read_change_marker(Bucket& bucket, const Timeout& timeout) {
    std::string value;
    bucket.get(
        std::array{std::string(kChangeMarker)}, 0,
        [&](size_t /*index*/, std::span<const std::byte> bytes) { value = to_hex(bytes); }, timeout);
    return value;
}

}  // namespace

Replica::Replica(std::shared_ptr<remote::RemoteStore> store, DocumentDb& db)
    : store_(std::move(store)), db_(db) {
    store_->check_once();
}

/// Decides whether the local document is the same one as the remote's, or only has the same id, and updates
/// `known` and the database to match.
void Replica::reconcile(DocumentVersion& known, const DocumentVersion& newest) {
    const bool is_ours = newest.version == known.version || (known.shared_version == 0 && known.version > 0 &&
                                                             db_.was_shared_as(known.name, newest.version));
    if (is_ours) {
        if (known.shared_version < newest.version) db_.mark_shared(known.name, newest.version);
        known.shared_version = newest.version;
        return;
    }
    if (known.version <= known.shared_version || newest.version <= known.shared_version) return;
    // Each side has a change that the other has never seen.
    if (known.shared_version > 0) db_.unshare(known);
    known.shared_version = 0;
    if (known.is_deleted) known.version = 0;
}

Replica::Status Replica::refresh(std::string_view tenant, std::string_view id, bool is_required) {
    Status status;
    const auto work = [&](Bucket& bucket) {
        const Timeout timeout{.idle = remote::kReadTimeout};
        // A version may be replaced between the listing and the fetch.
        for (int64_t tried = 0;; tried = status.version) {
            DocumentVersion known = db_.latest_version(tenant, id);
            const Versions versions = list_versions(bucket, to_hex(known.name), timeout);
            if (!versions.contains(known.name)) return;
            const DocumentVersion& newest = versions.at(known.name).back();
            reconcile(known, newest);
            status = {.version = newest.version,
                      .is_unreadable = !known.is_private() && newest.version > known.version,
                      .has_conflict = known.is_private() && !newest.is_deleted};
            if (!status.is_unreadable || newest.version == tried) return;
            if (newest.is_deleted) {
                known.shared_version = known.version = newest.version;
                db_.tombstone({&known, 1});
            }
            status.is_unreadable = !newest.is_deleted && !download(bucket, {&newest, 1}, timeout);
            if (!status.is_unreadable) return;
        }
    };
    is_required ? store_->use(work) : void(store_->attempt(work));
    return status;
}

bool Replica::has_text(const DocumentName& name, int64_t version, std::string_view text) {
    std::optional<SerializedDocument> serialized;
    store_->use([&](Bucket& bucket) {
        bucket.get(std::array{name_in_bucket({.name = name, .version = version})}, 0,
                   [&](size_t /*index*/, std::span<const std::byte> bytes) { serialized = unpack(bytes); },
                   {.idle = remote::kReadTimeout});
    });
    return serialized && serialized->document.text == text;
}

void Replica::refresh_all(std::string_view tenant) {
    store_->attempt([&](Bucket& bucket) { pull_tenant(bucket, tenant); });
}

void Replica::refresh_if_changed(std::string_view tenant) {
    store_->attempt([&](Bucket& bucket) {
        Refresh now{.change_marker = read_change_marker(bucket, {.idle = remote::kReadTimeout}),
                    .time = remote::Clock::now()};
        std::unique_lock lock(refreshes_mutex_);
        Refresh& last = refreshes_[std::string(tenant)];
        if (!now.change_marker.empty() && now.change_marker == last.change_marker &&
            now.time - last.time < kMaxSyncInterval) {
            return;
        }
        lock.unlock();
        pull_tenant(bucket, tenant);
        lock.lock();
        last = std::move(now);
    });
}

void Replica::pull_tenant(Bucket& bucket, std::string_view tenant) {
    const Timeout timeout{.idle = remote::kReadTimeout};
    pull_changes(bucket, list_versions(bucket, to_hex(tag_of(tenant)), timeout), /*includes_new=*/true,
                 timeout);
}

/// Downloads texts and stores them. False if one was missing or damaged.
bool Replica::download(Bucket& bucket, std::span<const DocumentVersion> wanted, const Timeout& timeout) {
    size_t stored = 0;
    for (const auto batch : wanted | std::views::chunk(kDownloadBatch)) {
        std::vector<std::optional<SerializedDocument>> downloaded(batch.size());
        bucket.get(
            std::ranges::to<std::vector>(batch | std::views::transform(name_in_bucket)), 0,
            [&](size_t index, std::span<const std::byte> bytes) { downloaded[index] = unpack(bytes); },
            timeout);
        std::vector<SerializedDocument> valid;
        for (auto [doc, serialized] : std::views::zip(batch, downloaded)) {
            if (serialized && name_of(serialized->tenant, serialized->document.info.id) == doc.name &&
                serialized->document.info.version == doc.version) {
                valid.emplace_back(*std::move(serialized)).document.info.is_shared = true;
            }
        }
        db_.transact([&] {
            for (const SerializedDocument& serialized : valid)
                db_.store(serialized.tenant, serialized.document);
        });
        stored += valid.size();
    }
    return stored == wanted.size();
}

/// Applies the remote's changes locally. Unless `includes_new`, it downloads only documents that the local
/// store already has.
void Replica::pull_changes(Bucket& bucket, const Versions& remote, bool includes_new,
                           const Timeout& timeout) {
    std::map<DocumentName, DocumentVersion> local = db_.latest_versions();
    // If the remote's address has changed, every document must be marked as shared again. One transaction
    // does that, since each would wait for the disk.
    auto unrecorded = local | std::views::values | std::views::filter([&](const DocumentVersion& known) {
                          return known.shared_version < known.version && remote.contains(known.name) &&
                                 remote.at(known.name).back().version == known.version;
                      });
    if (const std::vector<DocumentVersion> same(std::from_range, unrecorded); !same.empty()) {
        db_.transact([&] {
            for (const DocumentVersion& doc : same) db_.mark_shared(doc.name, doc.version);
        });
        local = db_.latest_versions();
    }
    std::vector<DocumentVersion> deletions;
    std::vector<DocumentVersion> texts;
    for (const auto& [name, history] : remote) {
        const DocumentVersion& newest = history.back();
        DocumentVersion& known =
            local.try_emplace(name, DocumentVersion{.name = name, .is_deleted = true}).first->second;
        reconcile(known, newest);
        if (known.is_private() || newest.version <= known.version) continue;
        if (newest.is_deleted) {
            known.shared_version = known.version = newest.version;
            deletions.push_back(known);
        } else if (includes_new || !known.is_deleted) {
            texts.push_back(newest);
        }
    }
    db_.tombstone(deletions);
    download(bucket, texts, timeout);
}

/// Uploads what the remote lacks, and returns whether there was any. Deletions go first, in case another
/// server has kept the text.
bool Replica::push_changes(Bucket& bucket, const Versions& remote, const Timeout& timeout) {
    std::vector<remote::BucketObject> deletions;
    std::vector<DocumentVersion> deleted;
    std::vector<DocumentVersion> texts;
    size_t private_count = 0;
    for (const auto& [name, doc] : db_.latest_versions()) {
        private_count += doc.is_private() ? 1 : 0;
        if (doc.shared_version == 0) continue;
        if (remote.contains(name) && remote.at(name).back().version >= doc.version) continue;
        (doc.is_deleted ? deleted : texts).push_back(doc);
        if (doc.is_deleted) deletions.push_back({.name = name_in_bucket(doc)});
    }
    if (private_count > std::exchange(private_count_, private_count)) {
        log::info(
            "documents that stay in this store and out of the remote: {}. `reprise doc share` uploads them",
            private_count);
    }
    bucket.put(deletions, Retention::urgent, timeout);
    for (const DocumentVersion& doc : deleted) {
        if (doc.shared_version < doc.version) db_.mark_shared(doc.name, doc.version);
    }
    bool has_uploaded = !deletions.empty();
    for (DocumentVersion& doc : texts) {
        const std::optional<Document> document =
            db_.find(doc.tenant, doc.id, DocumentDb::Parts::text_and_original);
        if (!document || document->info.is_shared != true || document->info.hash != hash_of(document->text))
            continue;
        has_uploaded = true;
        doc.version = document->info.version;
        put(bucket, name_in_bucket(doc), pack(doc.tenant, *document), Retention::permanent, timeout);
        db_.mark_shared(doc.name, doc.version);
    }
    return has_uploaded;
}

void Replica::publish(std::string_view tenant, const Document& document) {
    publish({.name = name_of(tenant, document.info.id), .version = document.info.version},
            pack(tenant, document));
}

void Replica::publish_deletion(const DocumentName& name, int64_t version) {
    publish({.name = name, .version = version, .is_deleted = true}, {});
}

void Replica::publish(const DocumentVersion& doc, std::vector<std::byte> bytes) {
    store_->use([&](Bucket& bucket) {
        put(bucket, name_in_bucket(doc), std::move(bytes),
            doc.is_deleted ? Retention::urgent : Retention::permanent, {.idle = remote::kWriteTimeout});
    });
    const Timeout timeout{.idle = remote::kMaintenanceTimeout};
    // If this fails, the next full comparison in sync() does it.
    store_->attempt([&](Bucket& bucket) {
        update_change_marker(bucket, timeout);
        remove_outdated(bucket, list_versions(bucket, to_hex(doc.name), timeout), timeout);
    });
}

bool Replica::purge(const Invalidation& invalidation, const std::stop_token& stop) {
    return store_->attempt([&](Bucket& bucket) {
        remote::purge(bucket, invalidation, {.idle = remote::kMaintenanceTimeout, .stop = stop});
    });
}

void Replica::sync(const std::stop_token& stop) {
    const bool has_succeeded = store_->attempt([&](Bucket& bucket) {
        const Timeout timeout{.idle = remote::kMaintenanceTimeout, .stop = stop};
        const remote::Clock::time_point now = remote::Clock::now();
        const std::string marker = read_change_marker(bucket, timeout);
        const int64_t revision = db_.revision();
        if (!marker.empty() && marker == change_marker_ && revision == revision_ &&
            now - synced_at_ < kMaxSyncInterval) {
            return;
        }
        const Versions versions = list_versions(bucket, "", timeout);
        pull_changes(bucket, versions, /*includes_new=*/false, timeout);
        // Without a marker, a remote that is emptied again would look unchanged.
        if (push_changes(bucket, versions, timeout) || marker.empty()) update_change_marker(bucket, timeout);
        remove_outdated(bucket, versions, timeout);
        change_marker_ = marker;
        revision_ = revision;
        synced_at_ = now;
    });
    if (!has_succeeded) change_marker_.clear();
}

}  // namespace reprise::documents
