#include "documents/document_store.h"

#include <fmt/format.h>

#include <algorithm>
#include <optional>
#include <ranges>
#include <set>
#include <utility>

#include "base/error.h"
#include "base/log.h"
#include "documents/invalidation_worker.h"
#include "documents/response_store.h"
#include "documents/saved_answers.h"
#include "documents/search/search_index.h"
#include "documents/search/vector_stores.h"

namespace reprise::documents {
namespace {

constexpr int64_t kNanoseconds = 1'000'000'000;

/// A version is a timestamp in nanoseconds, so that servers that change a document independently still agree
/// on which change is later.
int64_t version_after(int64_t known) {
    return std::max(known + 1, unix_nanoseconds());
}

[[noreturn]] void fail_damaged_document(std::string_view id) {
    throw Error(
        ErrorKind::unavailable,
        fmt::format("the document \"{}\" is damaged in documents.db: put it again, or restore the file "
                    "from a backup",
                    id));
}

/// Fails a change if the document is no longer the version `seen`, which must outlive the result.
Precondition require_unchanged(const DocumentInfo& seen) {
    return [&seen](const DocumentInfo* entry) {
        if (entry == nullptr || entry->version != seen.version)
            throw Error(ErrorKind::unavailable,
                        fmt::format("\"{}\" has just been changed: try again", seen.id));
    };
}

/// Sets the version, times, source and file of `document`, which succeeds `earlier`. `known` is the highest
/// version that its id has had.
Change assign_version(Document& document, const std::optional<Document>& earlier, int64_t known) {
    DocumentInfo& entry = document.info;
    const bool is_same = earlier && earlier->text == document.text && earlier->info.hash == entry.hash;
    const bool has_times = entry.created_at != 0;
    if (entry.metadata.source.empty() && !has_times)
        entry.metadata.source = is_same ? earlier->info.metadata.source : kUpload;
    if (is_same && entry.metadata.file.hash.empty()) {
        entry.metadata.file = earlier->info.metadata.file;
        document.original = earlier->original;
    }
    const bool is_unchanged = is_same && earlier->info.metadata == entry.metadata &&
                              earlier->original == document.original && earlier->info.version == known;
    entry.version = is_unchanged ? known : version_after(known);
    if (is_same || !has_times)
        entry.updated_at = is_same ? earlier->info.updated_at : entry.version / kNanoseconds;
    if (earlier || !has_times) entry.created_at = earlier ? earlier->info.created_at : entry.updated_at;
    if (is_same) return Change::none;
    return earlier ? Change::replaced : Change::added;
}

}  // namespace

class DocumentStore::Impl {
public:
    Impl(const std::filesystem::path& store, std::shared_ptr<remote::RemoteStore> remote_store,
         Listener on_purged)
        : db(store, remote_store ? remote_store->address() : ""),
          replica(remote_store ? std::make_unique<Replica>(std::move(remote_store), db) : nullptr),
          token_files(store),
          saved_answers(store),
          search_index(store, db),
          vector_stores(store, db),
          responses(store, db),
          invalidation_worker(db, replica.get(), token_files, store / "cache",
                              std::bind_front(&Impl::forget, this), std::move(on_purged)) {}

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
               TokenSpan tokens, const OnStored& on_stored = {}) {
        const std::string& id = wanted.info.id;
        Stored stored;
        change(tenant, id, wanted.text, tokens, [&](const Replica::Status& remote) {
            const std::optional<Document> earlier = db.find(tenant, id, DocumentDb::Parts::text_and_original);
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
            if (on_stored) on_stored(stored.info);
        });
        return stored;
    }

    Document get(std::string_view tenant, std::string_view id, DocumentDb::Parts parts) {
        const int64_t fetched_at = unix_nanoseconds();
        if (replica) {
            const int64_t known = db.latest_version(tenant, id).version;
            const Replica::Status remote = replica->refresh(tenant, id, /*is_required=*/known == 0);
            if (remote.is_unreadable) {
                throw Error(
                    ErrorKind::unavailable,
                    fmt::format("the document \"{}\" cannot be fetched from the remote cache: try again, or "
                                "put it again",
                                id));
            }
            if (known > 0 && remote.version > known) invalidation_worker.catch_up();
        }
        std::optional<Document> found = db.find(tenant, id, parts);
        if (!found) fail_unknown(id);
        if (hash_of(found->text) != found->info.hash) fail_damaged_document(id);
        found->info.fetched_at = fetched_at;
        return *std::move(found);
    }

    std::optional<DocumentInfo> find_info(std::string_view tenant, std::string_view id) {
        std::vector<DocumentInfo> first = db.list(tenant, {.prefix = std::string(id), .limit = 1});
        return first.empty() || first.front().id != id ? std::nullopt
                                                       : std::optional(std::move(first.front()));
    }

    void refresh_if_changed(std::string_view tenant) const {
        if (replica) replica->refresh_if_changed(tenant);
    }

    /// In order of id, and with nothing but the ids filled in.
    std::vector<DocumentInfo> list_ids(std::string_view tenant) {
        std::vector<DocumentInfo> infos;
        for (auto& [id, version] : db.versions(tenant)) infos.push_back({.id = std::move(id)});
        return infos;
    }

    std::vector<DocumentInfo> select(std::string_view tenant, std::span<const std::string> patterns,
                                     bool globs_must_match, bool needs_only_ids = false) {
        if (replica && patterns.size() == 1 && !is_glob(patterns[0]) && is_ascii(patterns[0])) {
            // One document is no reason to download all the others.
            replica->refresh(tenant, patterns[0],
                             /*is_required=*/db.latest_version(tenant, patterns[0]).version == 0);
        } else {
            refresh_if_changed(tenant);
        }
        std::optional<std::vector<DocumentInfo>> all;  // Listed only for a pattern that is no id.
        std::vector<DocumentInfo> selected;
        std::set<std::string> ids;
        const auto add = [&](const DocumentInfo& info) {
            if (ids.insert(info.id).second) selected.push_back(info);
        };
        for (const std::string& pattern : patterns) {
            if (const std::optional<DocumentInfo> exact = find_info(tenant, pattern)) {
                add(*exact);
                continue;
            }
            if (!all) all = needs_only_ids ? list_ids(tenant) : db.list(tenant);
            // `scan[1].pdf` must not come to mean `scan1.pdf` once it has been deleted.
            if (!pattern.contains('*') && find_named(*all, pattern) == nullptr &&
                db.latest_version(tenant, pattern).version > 0)
                fail_unknown(pattern, *all);
            const std::vector<const DocumentInfo*> matches = find_matching(*all, pattern);
            if (matches.empty() && (globs_must_match || !is_glob(pattern))) fail_unknown(pattern, *all);
            for (const DocumentInfo* match : matches) add(*match);
        }
        return selected;
    }

    /// Call this after writing one of `files`. A change since the text was fetched may have been purged
    /// before the file was there.
    void forget_if_changed(const DerivedFiles& files, std::string_view tenant, const DocumentInfo& info) {
        if (const int64_t latest = db.latest_version(tenant, info.id).version; latest > info.version)
            files.forget(name_of(tenant, info.id), latest);
    }

    DocumentDb db;
    std::unique_ptr<Replica> replica;
    TokenFiles token_files;
    SavedAnswers saved_answers;
    SearchIndex search_index;
    VectorStores vector_stores;
    ResponseStore responses;
    InvalidationWorker invalidation_worker;

private:
    void forget(const Invalidation& invalidation) {
        saved_answers.forget(invalidation.name, invalidation.version);
        search_index.forget(invalidation);
        vector_stores.forget(invalidation);
        responses.forget(invalidation);
    }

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
    return put(tenant, {.info = {.id = std::string(id), .metadata = metadata}, .text = std::string(text)},
               condition, tokens);
}

DocumentStore::Stored DocumentStore::put(std::string_view tenant, Document document,
                                         const Precondition& condition, TokenSpan tokens,
                                         const OnStored& on_stored) {
    DocumentInfo& info = document.info;
    require_valid_id(info.id);
    info.bytes = std::ssize(document.text);
    info.hash = hash_of(document.text);
    info.is_shared = std::nullopt;
    info.fetched_at = unix_nanoseconds();
    Stored stored = impl_->put(tenant, document, condition, tokens, on_stored);
    if (stored.info.is_shared == false)
        log::warning("a document stays in this store alone, as the remote has another text under its id");
    return stored;
}

DocumentInfo DocumentStore::share(std::string_view tenant, std::string_view id) {
    if (!impl_->replica)
        throw Error(ErrorKind::invalid, "there is no remote to share a document with: give --cache-remote");
    Document document = get_with_original(tenant, id);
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
    const Document document = get_with_original(from, id);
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
    return impl_->get(tenant, id, DocumentDb::Parts::text);
}

Document DocumentStore::get_with_original(std::string_view tenant, std::string_view id) {
    Document found = impl_->get(tenant, id, DocumentDb::Parts::text_and_original);
    if (found.info.has_original() && hash_of(found.original) != found.info.metadata.file.hash)
        fail_damaged_document(id);
    return found;
}

Document DocumentStore::lookup(std::string_view tenant, std::string_view name) try {
    return get(tenant, spelling_of(tenant, name));
} catch (const Error& failure) {
    if (failure.kind() != ErrorKind::not_found) throw;
    fail_unknown(name, list_local(tenant));
}

std::string DocumentStore::spelling_of(std::string_view tenant, std::string_view name) {
    if (is_ascii(name) || impl_->find_info(tenant, name)) return std::string(name);
    impl_->refresh_if_changed(tenant);
    const std::vector<DocumentInfo> all = list_local(tenant);
    const DocumentInfo* found = find_named(all, name);
    return std::string(found != nullptr ? found->id : name);
}

std::vector<DocumentInfo> DocumentStore::select(std::string_view tenant,
                                                std::span<const std::string> patterns) {
    return impl_->select(tenant, patterns, /*globs_must_match=*/true);
}

std::vector<std::string> DocumentStore::select_ids(std::string_view tenant,
                                                   std::span<const std::string> patterns) {
    const std::vector<DocumentInfo> selected =
        impl_->select(tenant, patterns, /*globs_must_match=*/true, /*needs_only_ids=*/true);
    return {std::from_range, selected | std::views::transform(&DocumentInfo::id)};
}

void DocumentStore::remove(std::string_view tenant, std::string_view id, const Precondition& condition) {
    DocumentDb& db = impl_->db;
    if (const DocumentVersion known = db.latest_version(tenant, id); known.is_deleted) {
        if (known.version > 0)
            impl_->invalidation_worker.repeat_purge(known.name);  // The last purge may have been interrupted.
        if (!impl_->replica) fail_unknown(id, db.list(tenant));   // Before a database file would be created.
    }
    std::optional<Document> present;
    impl_->change(tenant, id, std::nullopt, {}, [&](const Replica::Status& remote) {
        present = db.find(tenant, id);
        if (!present && !remote.is_unreadable) fail_unknown(id, db.list(tenant));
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
    if (present) impl_->responses.forget_copies(tenant, present->text);
}

std::vector<DocumentInfo> DocumentStore::list(std::string_view tenant, const DocumentRange& range) {
    if (range.patterns.empty()) {
        if (impl_->replica) impl_->replica->refresh_all(tenant);
        return impl_->db.list(tenant, range);
    }
    std::vector<DocumentInfo> found = impl_->select(tenant, range.patterns, /*globs_must_match=*/false);
    std::erase_if(found, [&](const DocumentInfo& info) {
        return !info.id.starts_with(range.prefix) || info.id <= range.after;
    });
    std::ranges::sort(found, {}, &DocumentInfo::id);
    found.resize(std::min(found.size(), range.limit.value_or(found.size())));
    return found;
}

std::vector<DocumentInfo> DocumentStore::list_local(std::string_view tenant) {
    return impl_->db.list(tenant);
}

bool DocumentStore::is_current(std::string_view tenant, const DocumentInfo& info) {
    return impl_->db.latest_version(tenant, info.id).version <= info.version;
}

std::vector<Section> DocumentStore::find_tokens(std::string_view tenant, const DocumentInfo& info,
                                                const Key& identity) {
    return impl_->token_files.find({name_of(tenant, info.id), info.version, identity});
}

void DocumentStore::keep_tokens(std::string_view tenant, const DocumentInfo& info, const Key& identity,
                                std::span<const Section> sections) try {
    impl_->token_files.save({name_of(tenant, info.id), info.version, identity}, sections);
    impl_->forget_if_changed(impl_->token_files, tenant, info);
} catch (const Error& failure) {
    log::debug("a document's tokens were not kept: {}", failure.what());
}

std::optional<std::string> DocumentStore::find_answer(std::string_view tenant, const DocumentInfo& info,
                                                      const Key& identity) {
    return impl_->saved_answers.find({name_of(tenant, info.id), info.version, identity});
}

void DocumentStore::keep_answer(std::string_view tenant, const DocumentInfo& info, const Key& identity,
                                std::string_view answer) try {
    impl_->saved_answers.save({name_of(tenant, info.id), info.version, identity}, answer);
    impl_->forget_if_changed(impl_->saved_answers, tenant, info);
} catch (const Error& failure) {
    log::debug("an answer was not kept: {}", failure.what());
}

void DocumentStore::drop_answer(std::string_view tenant, const DocumentInfo& info, const Key& identity) try {
    impl_->saved_answers.remove({name_of(tenant, info.id), info.version, identity});
} catch (const Error& failure) {
    log::debug("a kept answer was not removed: {}", failure.what());
}

SearchIndex& DocumentStore::search_index() {
    return impl_->search_index;
}

VectorStores& DocumentStore::vector_stores() {
    return impl_->vector_stores;
}

ResponseStore& DocumentStore::responses() {
    return impl_->responses;
}

std::vector<ExpiredDocument> DocumentStore::expired() {
    return impl_->db.expired_by(unix_seconds());
}

std::vector<TenantTotals> DocumentStore::tenants() {
    return impl_->db.tenants();
}

int64_t DocumentStore::revision() {
    return impl_->db.revision();
}

int64_t DocumentStore::generation(std::string_view tenant) {
    impl_->refresh_if_changed(tenant);
    return impl_->db.generation();
}

std::shared_ptr<void> DocumentStore::watch(Listener listener) {
    return impl_->invalidation_worker.listen(std::move(listener));
}

}  // namespace reprise::documents
