#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "cache/remote/remote_store.h"
#include "documents/document_db.h"

namespace reprise::documents {

/// Keeps a DocumentDb in step with the other servers', through a remote.
///
/// Each version of a document, and each deletion, is an object of its own that never changes, and the highest
/// version wins. So servers need no lock or conditional write, and a late or repeated write cannot bring a
/// deleted document back. Every server learns of every deletion, but fetches only the texts that it is asked
/// for.
///
/// A document that was stored without the remote is private: it is neither uploaded nor touched by what the
/// remote has under its id. A shared one that is changed without the remote follows on later, unless the
/// remote's has changed too. Then it becomes private, so that neither text is lost.
///
/// Any thread may call, but only one may call tend().
class Replica {
public:
    Replica(std::shared_ptr<remote::RemoteStore> link, DocumentDb& db);

    struct Status {
        int64_t version = 0;  ///< The remote's highest; zero if it has none, or was not asked.
        bool is_unreadable =
            false;  ///< Whether that is a text that the shelf lacks, and that cannot be fetched.
        bool has_namesake = false;  ///< Whether the shelf's document is private, and the remote has one too.
    };

    /// Brings one document on the shelf up to date. If the remote cannot be reached, that is an `unavailable`
    /// Error where it `must` be, and else the shelf stays as it is.
    Status refresh(std::string_view tenant, std::string_view id, bool must);

    /// Whether the remote's document of this name and version has that text. Throws if it cannot be reached.
    bool has_text(const DocumentName& name, int64_t version, std::string_view text);

    /// Brings all of a tenant's documents up to date, if the remote can be reached.
    void refresh_all(std::string_view tenant);

    // These two throw an `unavailable` Error unless the remote has taken the change.
    void publish(std::string_view tenant, const Document& document);
    void publish_deletion(const DocumentName& name, int64_t version);

    /// Removes a document's state from the remote. False if that failed.
    bool purge(const Invalidation& invalidation, const std::stop_token& stop = {});

    /// To be called every second. If either side has changed, it takes the deletions and the new versions of
    /// the shelf's documents, and gives the remote the shared ones that it lacks.
    void tend(const std::stop_token& stop);

private:
    /// The remote's versions of each document, oldest first.
    using Versions = std::map<DocumentName, std::vector<DocumentVersion>>;

    void reconcile(DocumentVersion& known, const DocumentVersion& newest);
    bool take(remote::Bucket& bucket, std::span<const DocumentVersion> wanted,
              const remote::Timeout& timeout);
    void take_news(remote::Bucket& bucket, const Versions& remote, bool adds, const remote::Timeout& timeout);
    bool give_news(remote::Bucket& bucket, const Versions& remote, const remote::Timeout& timeout);
    void publish(const DocumentVersion& stamp, std::vector<std::byte> bytes);

    std::shared_ptr<remote::RemoteStore> link_;
    DocumentDb& db_;

    // As of the last time that tend() compared everything.
    std::string beacon_;
    int64_t revision_ = 0;
    remote::Clock::time_point compared_;
    size_t private_count_ = 0;
};

}  // namespace reprise::documents
