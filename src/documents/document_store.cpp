#include "documents/document_store.h"

#include <fmt/format.h>

#include <algorithm>
#include <optional>
#include <utility>

#include "base/error.h"
#include "base/log.h"
#include "base/utf8.h"
#include "documents/invalidation_worker.h"

namespace reprise::documents {
namespace {

constexpr int64_t kNanoseconds = 1'000'000'000;

/// A version is a timestamp in nanoseconds, so that servers that change a document independently still agree
/// on which change is later.
int64_t version_after(int64_t known) {
    return std::max(known + 1, unix_nanoseconds());
}

[[noreturn]] void fail_unknown(std::string_view id) {
    throw Error(
        ErrorKind::not_found,
        fmt::format("there is no document \"{}\": `reprise doc ls` and GET /v1/documents list them", id));
}

/// Fails a change if the document is no longer the version `seen`, which must outlive the result.
Precondition require_unchanged(const DocumentInfo& seen) {
    return [&seen](const DocumentInfo* entry) {
        if (entry == nullptr || entry->version != seen.version)
            throw Error(ErrorKind::unavailable,
                        fmt::format("\"{}\" has just been changed: try again", seen.id));
    };
}

/// Sets the version, times and source of `document`, which succeeds `earlier`. `known` is the highest version
/// that its id has had.
Change assign_version(Document& document, const std::optional<Document>& earlier, int64_t known) {
    DocumentInfo& entry = document.info;
    const bool is_same = earlier && earlier->text == document.text && earlier->info.hash == entry.hash;
    const bool has_times = entry.created_at != 0;
    if (entry.metadata.source.empty() && !has_times)
        entry.metadata.source = is_same ? earlier->info.metadata.source : kUpload;
    const bool is_unchanged =
        is_same && earlier->info.metadata == entry.metadata && earlier->info.version == known;
    entry.version = is_unchanged ? known : version_after(known);
    if (is_same || !has_times)
        entry.updated_at = is_same ? earlier->info.updated_at : entry.version / kNanoseconds;
    if (earlier || !has_times) entry.created_at = earlier ? earlier->info.created_at : entry.updated_at;
    if (is_same) return Change::none;
    return earlier ? Change::replaced : Change::added;
}

}  // namespace

void require_valid_id(std::string_view id) {
    const bool has_control =
        std::ranges::any_of(id, [](char byte) { return static_cast<uint8_t>(byte) < ' ' || byte == '\x7F'; });
    if (id.empty() || id.size() > 255 || has_control || !utf8::is_valid(id)) {
        throw Error(ErrorKind::invalid,
                    "a document's id must be 1 to 255 bytes of UTF-8 with no control character");
    }
}

class DocumentStore::Impl {
public:
    Impl(const std::filesystem::path& store, std::shared_ptr<remote::RemoteStore> remote_store,
         Listener on_purged)
        : db(store, remote_store ? remote_store->address() : ""),
          replica(remote_store ? std::make_unique<Replica>(std::move(remote_store), db) : nullptr),
          token_files(store),
          invalidation_worker(db, replica.get(), token_files, store / "cache", std::move(on_purged)) {}

    /// Runs `work`, which gets the document's status in the remote, and then purges what it invalidated.
    /// `text` is the new text, or absent for a deletion.
    void change(std::string_view tenant, std::string_view id, std::optional<std::string_view> text,
                TokenSpan successor, const std::function<void(const Replica::Status&)>& work) {
        const Replica::Status status =
            replica ? replica->refresh(tenant, id, /*is_required=*/true) : Replica::Status();
        if (const auto present = db.find(tenant, id); present && present->text != text)
            invalidation_worker.require_ready();
        invalidation_worker.apply_change({.name = name_of(tenant, id), .successor = successor}, [&] {
            // With a remote, the file is not locked during network calls: versions resolve a race instead.
            replica ? work(status)
                    : db.transact([&] { work(status); },
                                  text ? DocumentDb::Purpose::change : DocumentDb::Purpose::deletion);
        });
    }

    /// As DocumentStore::put. A new document keeps its times if it has any, and stays private if its entry
    /// says so.
    Stored put(std::string_view tenant, const Document& wanted, const Precondition& condition,
               TokenSpan tokens) {
        const std::string& id = wanted.info.id;
        Stored stored;
        change(tenant, id, wanted.text, tokens, [&](const Replica::Status& remote) {
            const std::optional<Document> earlier = db.find(tenant, id);
            if (condition) condition(earlier ? &earlier->info : nullptr);
            Document document = wanted;
            if (replica) document.info.is_shared = should_share(tenant, wanted.info, earlier, remote);
            const int64_t known = std::max(db.latest_version(tenant, id).version,
                                           document.info.is_shared == true ? remote.version : 0);
            stored.change = assign_version(document, earlier, known);
            if (document.info.is_shared == true)
                replica->publish(tenant, document);  // Even if unchanged, to repair a damaged copy.
            db.store(tenant, document);
            stored.info = std::move(document.info);
        });
        return stored;
    }

    DocumentDb db;
    std::unique_ptr<Replica> replica;
    TokenFiles token_files;
    InvalidationWorker invalidation_worker;

private:
    /// Whether a change is uploaded. It must not overwrite a remote text that its author never saw.
    [[nodiscard]] bool should_share(std::string_view tenant, const DocumentInfo& wanted,
                                    const std::optional<Document>& earlier,
                                    const Replica::Status& remote) const {
        if (!earlier) return wanted.is_shared != false;
        if (earlier->info.is_shared == true) return true;
        if (wanted.is_shared == false) return false;
        return !remote.has_conflict ||
               replica->has_text(name_of(tenant, wanted.id), remote.version, earlier->text);
    }
};

DocumentStore::DocumentStore(const std::filesystem::path& store, std::shared_ptr<remote::RemoteStore> remote,
                             Listener on_purged)
    : impl_(std::make_unique<Impl>(store, std::move(remote), std::move(on_purged))) {}

DocumentStore::~DocumentStore() = default;

DocumentStore::Stored DocumentStore::put(std::string_view tenant, std::string_view id, std::string_view text,
                                         const DocumentMetadata& metadata, const Precondition& condition,
                                         TokenSpan tokens) {
    require_valid_id(id);
    const Document document{.info = {.id = std::string(id),
                                     .bytes = std::ssize(text),
                                     .hash = hash_of(text),
                                     .metadata = metadata,
                                     .fetched_at = unix_nanoseconds()},
                            .text = std::string(text)};
    Stored stored = impl_->put(tenant, document, condition, tokens);
    if (stored.info.is_shared == false)
        log::warning("a document stays in this store alone, as the remote has another text under its id");
    return stored;
}

DocumentInfo DocumentStore::share(std::string_view tenant, std::string_view id) {
    if (!impl_->replica)
        throw Error(ErrorKind::invalid, "there is no remote to share a document with: give --cache-remote");
    Document document = get(tenant, id);
    document.info.is_shared = true;
    DocumentInfo entry = impl_->put(tenant, document, require_unchanged(document.info), {}).info;
    if (entry.is_shared == true) return entry;
    throw Error(
        ErrorKind::invalid,
        fmt::format("\"{}\" is not shared, as the remote has another text under that id: store this one "
                    "under a new id, and remove it from the old",
                    id));
}

void DocumentStore::move(std::string_view from, std::string_view to, std::string_view id) {
    const Document document = get(from, id);
    if (impl_->db.is_shared_elsewhere(name_of(from, id))) {
        throw Error(
            ErrorKind::invalid,
            fmt::format("\"{}\" is in a remote too, and must move there as well: give --cache-remote", id));
    }
    const auto is_free = [&](const DocumentInfo* taken) {
        if (taken == nullptr || taken->hash == document.info.hash) return;
        throw Error(ErrorKind::invalid,
                    fmt::format("\"{}\" is not moved, as the tenant {} has another text under that "
                                "id: remove one of the two",
                                id, to));
    };
    impl_->put(to, document, is_free, {});
    remove(from, id, require_unchanged(document.info));
}

Document DocumentStore::get(std::string_view tenant, std::string_view id) {
    const int64_t fetched_at = unix_nanoseconds();
    DocumentDb& db = impl_->db;
    if (Replica* replica = impl_->replica.get()) {
        const int64_t known = db.latest_version(tenant, id).version;
        const Replica::Status remote = replica->refresh(tenant, id, /*is_required=*/known == 0);
        if (remote.is_unreadable) {
            throw Error(
                ErrorKind::unavailable,
                fmt::format("the document \"{}\" cannot be fetched from the remote cache: try again, or "
                            "put it again",
                            id));
        }
        if (known > 0 && remote.version > known) impl_->invalidation_worker.catch_up();
    }
    std::optional<Document> found = db.find(tenant, id);
    if (!found) fail_unknown(id);
    if (hash_of(found->text) != found->info.hash) {
        throw Error(
            ErrorKind::unavailable,
            fmt::format("the document \"{}\" is damaged in documents.db: put it again, or restore the "
                        "file from a backup",
                        id));
    }
    found->info.fetched_at = fetched_at;
    return *std::move(found);
}

void DocumentStore::remove(std::string_view tenant, std::string_view id, const Precondition& condition) {
    DocumentDb& db = impl_->db;
    if (const DocumentVersion known = db.latest_version(tenant, id); known.is_deleted) {
        if (known.version > 0)
            impl_->invalidation_worker.repeat_purge(known.name);  // The last purge may have been interrupted.
        if (!impl_->replica) fail_unknown(id);                    // Before a database file would be created.
    }
    impl_->change(tenant, id, std::nullopt, {}, [&](const Replica::Status& remote) {
        const std::optional<Document> present = db.find(tenant, id);
        if (!present && !remote.is_unreadable) fail_unknown(id);
        if (condition) condition(present ? &present->info : nullptr);
        DocumentVersion deletion{
            .name = name_of(tenant, id),
            .version = version_after(std::max(db.latest_version(tenant, id).version, remote.version)),
            .is_deleted = true,
            .tenant = std::string(tenant),
            .id = std::string(id)};
        if (impl_->replica && (!present || present->info.is_shared == true)) {
            impl_->replica->publish_deletion(deletion.name, deletion.version);
            deletion.shared_version = deletion.version;
        }
        db.tombstone({&deletion, 1});
    });
}

std::vector<DocumentInfo> DocumentStore::list(std::string_view tenant, const DocumentRange& range) {
    if (impl_->replica) impl_->replica->refresh_all(tenant);
    return impl_->db.list(tenant, range);
}

std::vector<DocumentInfo> DocumentStore::list_local(std::string_view tenant) {
    return impl_->db.list(tenant);
}

std::optional<cache::PagedPrompt> DocumentStore::find_tokens(std::string_view tenant,
                                                             const DocumentInfo& info, const Key& identity) {
    return impl_->token_files.find({name_of(tenant, info.id), info.version, identity});
}

void DocumentStore::keep_tokens(std::string_view tenant, const DocumentInfo& info, const Key& identity,
                                size_t length, std::span<const cache::PromptPage> pages) try {
    const DocumentName name = name_of(tenant, info.id);
    impl_->token_files.save({name, info.version, identity}, length, pages);
    // A change since the text was fetched may have been purged before the file was there.
    if (const int64_t latest = impl_->db.latest_version(tenant, info.id).version; latest > info.version)
        impl_->token_files.forget(name, latest);
} catch (const Error& failure) {
    log::debug("a document's tokens were not kept: {}", failure.what());
}

std::vector<TenantTotals> DocumentStore::tenants() {
    return impl_->db.tenants();
}

int64_t DocumentStore::revision() {
    return impl_->db.revision();
}

std::shared_ptr<void> DocumentStore::watch(Listener listener) {
    impl_->invalidation_worker.listen(std::move(listener));
    return {&impl_->invalidation_worker,
            [](InvalidationWorker* invalidation_worker) { invalidation_worker->listen({}); }};
}

}  // namespace reprise::documents
