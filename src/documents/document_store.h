#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/document_span.h"
#include "documents/document.h"
#include "documents/ids.h"
#include "documents/token_files.h"

namespace reprise::remote {
class RemoteStore;
}

namespace reprise::documents {

class ResponseStore;
class SearchIndex;
class VectorStores;

/// The users' documents by tenant and id, in the local store and in the remote if there is one. When a change
/// returns, it is on the disk and in the remote, and the KV state of the text that it replaced or deleted has
/// been removed from both. A private document, which was stored without the remote, stays out of the remote:
/// see Replica.
///
/// Any thread may call, and other processes may share the store. Every failure is an Error. It is an
/// `unavailable` one if the remote cannot be reached for a change, or for a document that must be downloaded.
class DocumentStore {
public:
    /// Throws if `documents.db` is damaged or of a newer schema, and leaves it as it is. If there is none it
    /// is made by the first put(), so that a store that cannot be written still serves everything else.
    /// `on_purged` is called when this object has removed a deleted or replaced text's state from the disk.
    explicit DocumentStore(const std::filesystem::path& store,
                           std::shared_ptr<remote::RemoteStore> remote = nullptr,
                           std::function<void(const Invalidation&)> on_purged = {});
    DocumentStore(const DocumentStore&) = delete;
    DocumentStore& operator=(const DocumentStore&) = delete;
    ~DocumentStore();

    struct Stored {
        DocumentInfo info;
        Change change = Change::none;  ///< Of the text.
    };

    /// Writes nothing to the disk if the id already has this text and these details. `tokens` are the new
    /// text's for some model, if the caller has them: cached state is then kept for the prefix that the old
    /// and new texts share.
    ///
    /// If the metadata has no source or no file, an unchanged text keeps what it had, and a new one gets the
    /// source kUpload. A private document becomes shared, unless the remote has another text under its id.
    ///
    /// Of `document.info`, it takes the id, the metadata, and the times if they are set. `on_stored` is told
    /// the new version before any state of the old one is purged. It must neither block nor call the store.
    using OnStored = std::function<void(const DocumentInfo&)>;
    Stored put(std::string_view tenant, Document document, const Precondition& condition = {},
               TokenSpan tokens = {}, const OnStored& on_stored = {});

    /// The same, for a bare text.
    Stored put(std::string_view tenant, std::string_view id, std::string_view text,
               const DocumentMetadata& metadata = {}, const Precondition& condition = {},
               TokenSpan tokens = {});

    /// Throws a `not_found` Error if there is none, as remove() does.
    Document get(std::string_view tenant, std::string_view id);
    Document get_with_original(std::string_view tenant, std::string_view id);

    // Ids as people type them: a name finds an id that Unicode holds to be the same text, as one in NFC finds
    // one in NFD. If a name finds nothing, the `not_found` Error suggests the ids that are close to it.

    /// As get(). The result has the id as it is stored.
    Document lookup(std::string_view tenant, std::string_view name);

    /// The id as it is stored, or `name` if there is no such document.
    std::string spelling_of(std::string_view tenant, std::string_view name);

    /// The documents that these names and globs find, each once, in the order of the patterns and then of
    /// id. A pattern that is an id, or was one and has no `*`, is not read as a glob. Each must find
    /// something.
    std::vector<DocumentInfo> select(std::string_view tenant, std::span<const std::string> patterns);

    /// Their ids alone, which is quicker for a wide glob.
    std::vector<std::string> select_ids(std::string_view tenant, std::span<const std::string> patterns);

    void remove(std::string_view tenant, std::string_view id, const Precondition& condition = {});

    /// Uploads a private document. Throws an `invalid` Error if there is no remote, or if the remote has
    /// another text under the id.
    DocumentInfo share(std::string_view tenant, std::string_view id);

    /// Moves a document to another tenant; it stays shared or private. Throws an `invalid` Error, and changes
    /// nothing, if that tenant has another text under the id. A crash may leave both tenants with the
    /// document.
    void move(std::string_view from, std::string_view to, std::string_view id);

    /// Sorted by id. The range's patterns are read as by select(), but a glob need not find anything.
    std::vector<DocumentInfo> list(std::string_view tenant, const DocumentRange& range = {});

    /// As list(), but it leaves out the documents that only the remote has.
    std::vector<DocumentInfo> list_local(std::string_view tenant);

    /// False once the local store knows of a later version of the document, or of its deletion.
    bool is_current(std::string_view tenant, const DocumentInfo& info);

    /// The sections that keep_tokens() was given for this version and `identity`, if they are still there.
    std::vector<Section> find_tokens(std::string_view tenant, const DocumentInfo& info, const Key& identity);

    /// Keeps a document's sections in the store's TokenFiles, until the document is deleted or replaced. If
    /// they cannot be written, they are just not kept.
    void keep_tokens(std::string_view tenant, const DocumentInfo& info, const Key& identity,
                     std::span<const Section> sections);

    /// The answer that keep_answer() was given for this version and `identity`, if it is still there.
    std::optional<std::string> find_answer(std::string_view tenant, const DocumentInfo& info,
                                           const Key& identity);

    /// Keeps an answer in the store's SavedAnswers, until drop_answer() or until the document is deleted or
    /// replaced. Neither throws if they cannot be written.
    void keep_answer(std::string_view tenant, const DocumentInfo& info, const Key& identity,
                     std::string_view answer);
    void drop_answer(std::string_view tenant, const DocumentInfo& info, const Key& identity);

    // Each forgets a deleted document before the deletion returns. All but the vector stores forget a
    // replaced text too.
    SearchIndex& search_index();
    VectorStores& vector_stores();
    ResponseStore& responses();

    /// The documents in the local store whose `expires_at` has come. It is for the caller to remove them.
    std::vector<ExpiredDocument> expired();

    /// The tenants that have a document in the local store.
    std::vector<TenantTotals> tenants();

    /// Changes whenever another process has changed the store's documents.
    int64_t revision();

    /// Changes whenever any process has, this one included. It first fetches the tenant's new documents from
    /// the remote, and is quick if there are none.
    int64_t generation(std::string_view tenant);

    /// Until the result is destroyed, calls `listener` for each deleted or replaced text, before its state is
    /// removed from the disk: at once if this object made the change, and within about a second if another
    /// process or server did.
    using Listener = std::function<void(const Invalidation&)>;
    [[nodiscard]] std::shared_ptr<void> watch(Listener listener);

private:
    class Impl;
    std::unique_ptr<Impl> impl_;
};

}  // namespace reprise::documents
