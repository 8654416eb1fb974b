#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/document_span.h"
#include "documents/document.h"

namespace reprise::remote {
class RemoteStore;
}

namespace reprise::documents {

/// Throws an Error unless `id` is 1 to 255 bytes of UTF-8 with no control character.
void require_valid_id(std::string_view id);

/// The users' texts by tenant and id: in a store, and in a remote if there is one. When a change returns, it
/// is on the disk and in the remote, and the state of the text that it ends has left both. A private
/// document, which was stored without the remote, stays out of it: see Replica.
///
/// Any thread may call, and other processes may share the store. Every failure is an Error. With a remote, it
/// is an `unavailable` one for a change that cannot reach it, or a document that must be fetched and cannot
/// be.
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
        DocumentInfo entry;
        Change change = Change::none;  ///< Of the text.
    };

    /// Writes nothing to the disk if the id has this text and these details already. `tokens` are the text's
    /// under some model, if the caller has them: the old text's state stays as far as it starts alike.
    ///
    /// Without a source in `details`, an unchanged text keeps its own, and a new one is an upload. A private
    /// document becomes shared, unless the remote has another text under its id.
    Stored put(std::string_view tenant, std::string_view id, std::string_view text,
               const DocumentMetadata& details = {}, const Precondition& condition = {},
               TokenSpan tokens = {});

    /// Throws a `not_found` Error if there is none, as remove() does.
    Document get(std::string_view tenant, std::string_view id);

    void remove(std::string_view tenant, std::string_view id, const Precondition& condition = {});

    /// Gives the remote a private document. Throws an `invalid` Error if there is no remote, or if that has
    /// another text under the id.
    DocumentInfo share(std::string_view tenant, std::string_view id);

    /// Hands a document to another tenant, as shared or as private as it is. Throws an `invalid` Error, and
    /// changes nothing, if that tenant has another text under the id. A kill may leave it with both.
    void move(std::string_view from, std::string_view to, std::string_view id);

    /// In order of id.
    std::vector<DocumentInfo> list(std::string_view tenant);

    /// As list(), but it leaves out the documents that only the remote has.
    std::vector<DocumentInfo> list_local(std::string_view tenant);

    /// Those who have a document in the store.
    std::vector<TenantTotals> tenants();

    /// Changes whenever another process has changed the store's documents.
    int64_t revision();

    /// Until the result is destroyed, `listener` hears of each deleted or replaced text before its state
    /// leaves the disk: at once if this object changed it, and within about a second if another process or
    /// server did. There is one listener at a time.
    using Listener = std::function<void(const Invalidation&)>;
    [[nodiscard]] std::shared_ptr<void> watch(Listener listener);

private:
    class Parts;
    std::unique_ptr<Parts> parts_;
};

}  // namespace reprise::documents
