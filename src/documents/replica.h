#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "cache/remote/remote_store.h"
#include "documents/document_db.h"

namespace reprise::documents {

/// Replicates a DocumentDb with those of other servers, through a remote.
///
/// Each version of a document, and each deletion, is an immutable object, and the highest version wins. So
/// servers need no lock or conditional write, and a late or repeated write cannot bring a deleted document
/// back. Every server learns of every deletion, but downloads only the texts that it is asked for.
///
/// A document that was stored without the remote is private: it is neither uploaded nor affected by what the
/// remote has under its id. If a shared one is changed without the remote, the change is uploaded later,
/// unless the remote's copy has changed too. Then the local one becomes private, so that neither text is
/// lost.
///
/// Any thread may call, but only one may call sync().
class Replica {
public:
    Replica(std::shared_ptr<remote::RemoteStore> store, DocumentDb& db);

    struct Status {
        int64_t version = 0;         ///< The remote's highest; zero if it has none, or was not asked.
        bool is_unreadable = false;  ///< That version is newer than ours, and cannot be downloaded.
        bool has_conflict = false;   ///< The local document is private, and the remote has one with its id.
    };

    /// Updates one local document from the remote. If the remote cannot be reached, it throws an
    /// `unavailable` Error if `is_required`, and otherwise leaves the local copy as it is.
    Status refresh(std::string_view tenant, std::string_view id, bool is_required);

    /// Whether the remote's document of this name and version has that text. Throws if it cannot be reached.
    bool has_text(const DocumentName& name, int64_t version, std::string_view text);

    /// Updates all of a tenant's documents from the remote, if it can be reached.
    void refresh_all(std::string_view tenant);

    /// The same, but it takes one small read if no server has changed a document since its last call.
    void refresh_if_changed(std::string_view tenant);

    // These two throw an `unavailable` Error unless the remote has stored the change.
    void publish(std::string_view tenant, const Document& document);
    void publish_deletion(const DocumentName& name, int64_t version);

    /// Removes a document's state from the remote. False if that failed.
    bool purge(const Invalidation& invalidation, const std::stop_token& stop = {});

    /// Call it every second. If either side has changed, it downloads deletions and new versions of the local
    /// documents, and uploads the shared documents that the remote lacks.
    void sync(const std::stop_token& stop);

private:
    /// The remote's versions of each document, oldest first.
    using Versions = std::map<DocumentName, std::vector<DocumentVersion>>;

    void reconcile(DocumentVersion& known, const DocumentVersion& newest);
    bool download(remote::Bucket& bucket, std::span<const DocumentVersion> wanted,
                  const remote::Timeout& timeout);
    void pull_tenant(remote::Bucket& bucket, std::string_view tenant);
    void pull_changes(remote::Bucket& bucket, const Versions& remote, bool includes_new,
                      const remote::Timeout& timeout);
    bool push_changes(remote::Bucket& bucket, const Versions& remote, const remote::Timeout& timeout);
    void publish(const DocumentVersion& doc, std::vector<std::byte> bytes);

    std::shared_ptr<remote::RemoteStore> store_;
    DocumentDb& db_;

    struct Refresh {
        std::string change_marker;
        remote::Clock::time_point time;
    };
    std::mutex refreshes_mutex_;
    std::map<std::string, Refresh> refreshes_;  ///< The last that refresh_if_changed() made, by tenant.

    // As of the last full comparison in sync().
    std::string change_marker_;
    int64_t revision_ = 0;
    remote::Clock::time_point synced_at_;
    size_t private_count_ = 0;
};

}  // namespace reprise::documents
