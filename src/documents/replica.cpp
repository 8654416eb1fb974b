#include "documents/replica.h"

#include <fmt/format.h>

#include <algorithm>
#include <mutex>
#include <random>
#include <ranges>
#include <utility>

#include "base/hex.h"
#include "base/key.h"
#include "base/log.h"
#include "cache/remote/removal.h"
#include "documents/serialized_document.h"

namespace reprise::documents {
namespace {

using remote::Bucket;
using remote::Retention;
using remote::Timeout;

constexpr const char* kFolder = "v1/documents";

/// Gets a new random value after each change, so that idle servers need only watch this.
constexpr const char* kBeacon = "v1/beacon/documents";

/// A server may die between a change and the beacon.
constexpr std::chrono::seconds kLongestWithoutComparing{60};

constexpr size_t kTextsAtOnce = 16;

std::string name_in_bucket(const DocumentVersion& stamp) {
    return fmt::format("{}/{}-{:016x}-{}", kFolder, to_hex(stamp.name), stamp.version,
                       stamp.is_deleted ? "deleted" : "text");
}

/// Of the documents whose names start with `prefix`.
std::map<DocumentName, std::vector<DocumentVersion>> list_versions(Bucket& bucket, std::string prefix,
                                                                   const Timeout& timeout) {
    constexpr size_t kNameDigits = 2 * sizeof(DocumentName);
    constexpr size_t kVersionDigits = 16;
    std::map<DocumentName, std::vector<DocumentVersion>> versions;
    for (const std::string& entry :
         bucket.entries({.folder = kFolder, .prefix = std::move(prefix)}, timeout)) {
        if (entry.size() <= kNameDigits + kVersionDigits) continue;
        const DocumentVersion stamp{
            .name = from_hex<DocumentName>(entry.substr(0, kNameDigits)).value_or(DocumentName()),
            .version = parse_number<int64_t>(entry.substr(kNameDigits + 1, kVersionDigits), 16).value_or(0),
            .is_deleted = entry.ends_with("deleted")};
        if (name_in_bucket(stamp).ends_with("/" + entry)) versions[stamp.name].push_back(stamp);
    }
    return versions;
}

void remove_outdated(Bucket& bucket, const std::map<DocumentName, std::vector<DocumentVersion>>& versions,
                     const Timeout& timeout) {
    std::vector<std::string> names;
    for (const std::vector<DocumentVersion>& stamps : versions | std::views::values)
        names.append_range(stamps | std::views::take(stamps.size() - 1) |
                           std::views::transform(name_in_bucket));
    bucket.remove(names, timeout);
}

void put(Bucket& bucket, std::string name, std::vector<std::byte> bytes, const Timeout& timeout) {
    const remote::BucketObject upload{.name = std::move(name), .bytes = std::move(bytes)};
    bucket.put({&upload, 1}, Retention::permanent, timeout);
}

void move_beacon(Bucket& bucket, const Timeout& timeout) {
    std::random_device random;
    const std::string value = fmt::format("{:08x}{:08x}", random(), random());
    put(bucket, kBeacon, {std::from_range, std::as_bytes(std::span(value))}, timeout);
}

std::string read_beacon(Bucket& bucket, const Timeout& timeout) {
    std::string value;
    bucket.get(
        std::array{std::string(kBeacon)}, 0,
        [&](size_t /*index*/, std::span<const std::byte> bytes) { value = to_hex(bytes); }, timeout);
    return value;
}

}  // namespace

Replica::Replica(std::shared_ptr<remote::RemoteStore> link, DocumentDb& db)
    : link_(std::move(link)), db_(db) {
    link_->greet();
}

/// Settles whether what the shelf knows under a name is the remote's document, or only has its id.
void Replica::reconcile(DocumentVersion& known, const DocumentVersion& newest) {
    const bool is_ours = newest.version == known.version || (known.shared_version == 0 && known.version > 0 &&
                                                             db_.has_had(known.name, newest.version));
    if (is_ours) {
        if (known.shared_version < newest.version) db_.note_shared(known.name, newest.version);
        known.shared_version = newest.version;
        return;
    }
    if (known.version <= known.shared_version || newest.version <= known.shared_version) return;
    // Each side has a change that the other has never seen.
    if (known.shared_version > 0) db_.unshare(known);
    known.shared_version = 0;
    if (known.is_deleted) known.version = 0;
}

Replica::Status Replica::refresh(std::string_view tenant, std::string_view id, bool must) {
    Status status;
    const auto work = [&](Bucket& bucket) {
        const Timeout timeout{.silence = remote::kBriefSilence};
        // A version may be replaced between the listing and the fetch.
        for (int64_t tried = 0;; tried = status.version) {
            DocumentVersion known = db_.stamp(tenant, id);
            const Versions versions = list_versions(bucket, to_hex(known.name), timeout);
            if (!versions.contains(known.name)) return;
            const DocumentVersion& newest = versions.at(known.name).back();
            reconcile(known, newest);
            status = {.version = newest.version,
                      .is_unreadable = !known.is_private() && newest.version > known.version,
                      .has_namesake = known.is_private() && !newest.is_deleted};
            if (!status.is_unreadable || newest.version == tried) return;
            if (newest.is_deleted) {
                known.shared_version = known.version = newest.version;
                db_.tombstone({&known, 1});
            }
            status.is_unreadable = !newest.is_deleted && !take(bucket, {&newest, 1}, timeout);
            if (!status.is_unreadable) return;
        }
    };
    must ? link_->use(work) : void(link_->attempt(work));
    return status;
}

bool Replica::has_text(const DocumentName& name, int64_t version, std::string_view text) {
    std::optional<SerializedDocument> serialized;
    link_->use([&](Bucket& bucket) {
        bucket.get(std::array{name_in_bucket({.name = name, .version = version})}, 0,
                   [&](size_t /*index*/, std::span<const std::byte> bytes) { serialized = unpack(bytes); },
                   {.silence = remote::kBriefSilence});
    });
    return serialized && serialized->document.text == text;
}

void Replica::refresh_all(std::string_view tenant) {
    link_->attempt([&](Bucket& bucket) {
        const Timeout timeout{.silence = remote::kBriefSilence};
        take_news(bucket, list_versions(bucket, to_hex(tag_of(tenant)), timeout), /*adds=*/true, timeout);
    });
}

/// Fetches texts and shelves them. False if one was missing or damaged.
bool Replica::take(Bucket& bucket, std::span<const DocumentVersion> wanted, const Timeout& timeout) {
    size_t taken = 0;
    for (const auto batch : wanted | std::views::chunk(kTextsAtOnce)) {
        std::vector<std::optional<SerializedDocument>> parcels(batch.size());
        bucket.get(
            std::ranges::to<std::vector>(batch | std::views::transform(name_in_bucket)), 0,
            [&](size_t index, std::span<const std::byte> bytes) { parcels[index] = unpack(bytes); }, timeout);
        std::vector<SerializedDocument> sound;
        for (auto [stamp, serialized] : std::views::zip(batch, parcels)) {
            if (serialized && name_of(serialized->tenant, serialized->document.entry.id) == stamp.name &&
                serialized->document.entry.version == stamp.version) {
                sound.emplace_back(*std::move(serialized)).document.entry.is_shared = true;
            }
        }
        db_.transact([&] {
            for (const SerializedDocument& serialized : sound)
                db_.store(serialized.tenant, serialized.document);
        });
        taken += sound.size();
    }
    return taken == wanted.size();
}

/// Unless it `adds`, it fetches only the documents that the shelf has.
void Replica::take_news(Bucket& bucket, const Versions& remote, bool adds, const Timeout& timeout) {
    std::map<DocumentName, DocumentVersion> local = db_.stamps();
    // A remote under a new address has all the documents at once, and each transaction waits for the disk.
    auto unnoted = local | std::views::values | std::views::filter([&](const DocumentVersion& known) {
                       return known.shared_version < known.version && remote.contains(known.name) &&
                              remote.at(known.name).back().version == known.version;
                   });
    if (const std::vector<DocumentVersion> same(std::from_range, unnoted); !same.empty()) {
        db_.transact([&] {
            for (const DocumentVersion& stamp : same) db_.note_shared(stamp.name, stamp.version);
        });
        local = db_.stamps();
    }
    std::vector<DocumentVersion> deletions;
    std::vector<DocumentVersion> texts;
    for (const auto& [name, stamps] : remote) {
        const DocumentVersion& newest = stamps.back();
        DocumentVersion& known =
            local.try_emplace(name, DocumentVersion{.name = name, .is_deleted = true}).first->second;
        reconcile(known, newest);
        if (known.is_private() || newest.version <= known.version) continue;
        if (newest.is_deleted) {
            known.shared_version = known.version = newest.version;
            deletions.push_back(known);
        } else if (adds || !known.is_deleted) {
            texts.push_back(newest);
        }
    }
    db_.tombstone(deletions);
    take(bucket, texts, timeout);
}

/// Returns whether the remote lacked anything. Deletions go first, in case another server has kept the text.
bool Replica::give_news(Bucket& bucket, const Versions& remote, const Timeout& timeout) {
    std::vector<remote::BucketObject> deletions;
    std::vector<DocumentVersion> deleted;
    std::vector<DocumentVersion> texts;
    size_t private_count = 0;
    for (const auto& [name, stamp] : db_.stamps()) {
        private_count += stamp.is_private() ? 1 : 0;
        if (stamp.shared_version == 0) continue;
        if (remote.contains(name) && remote.at(name).back().version >= stamp.version) continue;
        (stamp.is_deleted ? deleted : texts).push_back(stamp);
        if (stamp.is_deleted) deletions.push_back({.name = name_in_bucket(stamp)});
    }
    if (private_count > std::exchange(private_count_, private_count)) {
        log::info(
            "documents that stay in this store and out of the remote: {}. `reprise doc share` uploads them",
            private_count);
    }
    bucket.put(deletions, Retention::permanent, timeout);
    for (const DocumentVersion& stamp : deleted) {
        if (stamp.shared_version < stamp.version) db_.note_shared(stamp.name, stamp.version);
    }
    bool has_given = !deletions.empty();
    for (DocumentVersion& stamp : texts) {
        const std::optional<Document> document = db_.find(stamp.tenant, stamp.id);
        if (!document || document->entry.is_shared != true || document->entry.hash != hash_of(document->text))
            continue;
        has_given = true;
        stamp.version = document->entry.version;
        put(bucket, name_in_bucket(stamp), pack(stamp.tenant, *document), timeout);
        db_.note_shared(stamp.name, stamp.version);
    }
    return has_given;
}

void Replica::publish(std::string_view tenant, const Document& document) {
    publish({.name = name_of(tenant, document.entry.id), .version = document.entry.version},
            pack(tenant, document));
}

void Replica::publish_deletion(const DocumentName& name, int64_t version) {
    publish({.name = name, .version = version, .is_deleted = true}, {});
}

void Replica::publish(const DocumentVersion& stamp, std::vector<std::byte> bytes) {
    link_->use([&](Bucket& bucket) {
        put(bucket, name_in_bucket(stamp), std::move(bytes), {.silence = remote::kWriteSilence});
    });
    const Timeout timeout{.silence = remote::kLongSilence};
    // If this fails, the next comparison does it.
    link_->attempt([&](Bucket& bucket) {
        move_beacon(bucket, timeout);
        remove_outdated(bucket, list_versions(bucket, to_hex(stamp.name), timeout), timeout);
    });
}

bool Replica::purge(const Invalidation& invalidation, const std::stop_token& stop) {
    return link_->attempt([&](Bucket& bucket) {
        remote::purge(bucket, invalidation, {.silence = remote::kLongSilence, .stop = stop});
    });
}

void Replica::tend(const std::stop_token& stop) {
    const bool has_worked = link_->attempt([&](Bucket& bucket) {
        const Timeout timeout{.silence = remote::kLongSilence, .stop = stop};
        const remote::Clock::time_point now = remote::Clock::now();
        const std::string beacon = read_beacon(bucket, timeout);
        const int64_t revision = db_.revision();
        if (!beacon.empty() && beacon == beacon_ && revision == revision_ &&
            now - compared_ < kLongestWithoutComparing) {
            return;
        }
        const Versions versions = list_versions(bucket, "", timeout);
        take_news(bucket, versions, /*adds=*/false, timeout);
        // Without a beacon, a remote that is emptied again would look unchanged.
        if (give_news(bucket, versions, timeout) || beacon.empty()) move_beacon(bucket, timeout);
        remove_outdated(bucket, versions, timeout);
        beacon_ = beacon;
        revision_ = revision;
        compared_ = now;
    });
    if (!has_worked) beacon_.clear();
}

}  // namespace reprise::documents
