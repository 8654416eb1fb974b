#include "documents/document_store.h"

#include <algorithm>
#include <format>
#include <optional>
#include <utility>

#include "base/error.h"
#include "base/log.h"
#include "base/utf8.h"
#include "documents/invalidation_worker.h"

namespace reprise::documents {
namespace {

constexpr int64_t kNanoseconds = 1'000'000'000;

/// The time in nanoseconds, so that servers that do not hear of each other's change still agree on the later.
int64_t version_after(int64_t known) {
    return std::max(known + 1, unix_nanoseconds());
}

[[noreturn]] void fail_unknown(std::string_view id) {
    throw Error(
        Fault::not_found,
        std::format("there is no document \"{}\": `reprise doc ls` and GET /v1/documents list them", id));
}

/// For a change that follows from what `seen` was. That must outlive the result.
Condition still_is(const Entry& seen) {
    return [&seen](const Entry* entry) {
        if (entry == nullptr || entry->version != seen.version)
            throw Error(Fault::unavailable, std::format("\"{}\" has just been changed: try again", seen.id));
    };
}

/// Gives `document` the version, times and source with which it follows `earlier`. `known` is the highest
/// version that its id has had.
Change follow(Document& document, const std::optional<Document>& earlier, int64_t known) {
    Entry& entry = document.entry;
    const bool is_same = earlier && earlier->text == document.text && earlier->entry.hash == entry.hash;
    const bool has_times = entry.created_at != 0;
    if (entry.details.source.empty() && !has_times)
        entry.details.source = is_same ? earlier->entry.details.source : kUpload;
    const bool is_unchanged =
        is_same && earlier->entry.details == entry.details && earlier->entry.version == known;
    entry.version = is_unchanged ? known : version_after(known);
    if (is_same || !has_times)
        entry.updated_at = is_same ? earlier->entry.updated_at : entry.version / kNanoseconds;
    if (earlier || !has_times) entry.created_at = earlier ? earlier->entry.created_at : entry.updated_at;
    if (is_same) return Change::none;
    return earlier ? Change::replaced : Change::added;
}

}  // namespace

void require_valid_id(std::string_view id) {
    const bool has_control =
        std::ranges::any_of(id, [](char byte) { return static_cast<uint8_t>(byte) < ' ' || byte == '\x7F'; });
    if (id.empty() || id.size() > 255 || has_control || !utf8::is_valid(id)) {
        throw Error(Fault::invalid,
                    "a document's id must be 1 to 255 bytes of UTF-8 with no control character");
    }
}

class Library::Parts {
public:
    Parts(const std::filesystem::path& store, std::shared_ptr<remote::Link> link)
        : shelf(store, link ? link->address() : ""),
          replica(link ? std::make_unique<Replica>(std::move(link), shelf) : nullptr),
          janitor(shelf, replica.get(), store / "cache") {}

    /// Runs a change, which is told what the remote has. `text` is the new one, and absent for a deletion.
    void change(std::string_view tenant, std::string_view id, std::optional<std::string_view> text,
                TokenSpan successor, const std::function<void(const Replica::Status&)>& work) {
        const Replica::Status status =
            replica ? replica->refresh(tenant, id, /*must=*/true) : Replica::Status();
        if (const auto present = shelf.find(tenant, id); present && present->text != text)
            janitor.require_ready();
        janitor.after({.name = name_of(tenant, id), .successor = successor}, [&] {
            // The file is not kept locked while the remote is awaited: there, versions settle a race.
            replica ? work(status)
                    : shelf.transact([&] { work(status); },
                                     text ? Shelf::Purpose::change : Shelf::Purpose::deletion);
        });
    }

    /// As Library::put. A new document keeps its times if it has any, and stays private if its entry says so.
    Stored put(std::string_view tenant, const Document& wanted, const Condition& condition,
               TokenSpan tokens) {
        const std::string& id = wanted.entry.id;
        Stored stored;
        change(tenant, id, wanted.text, tokens, [&](const Replica::Status& remote) {
            const std::optional<Document> earlier = shelf.find(tenant, id);
            if (condition) condition(earlier ? &earlier->entry : nullptr);
            Document document = wanted;
            if (replica) document.entry.is_shared = shares(tenant, wanted.entry, earlier, remote);
            const int64_t known = std::max(shelf.stamp(tenant, id).version,
                                           document.entry.is_shared == true ? remote.version : 0);
            stored.change = follow(document, earlier, known);
            if (document.entry.is_shared == true)
                replica->publish(tenant, document);  // That mends a damaged copy.
            shelf.store(tenant, document);
            stored.entry = std::move(document.entry);
        });
        return stored;
    }

    Shelf shelf;
    std::unique_ptr<Replica> replica;
    Janitor janitor;

private:
    /// Whether a change goes to the remote. It must not take the place of a text that its author never saw.
    [[nodiscard]] bool shares(std::string_view tenant, const Entry& wanted,
                              const std::optional<Document>& earlier, const Replica::Status& remote) const {
        if (!earlier) return wanted.is_shared != false;
        if (earlier->entry.is_shared == true) return true;
        if (wanted.is_shared == false) return false;
        return !remote.has_namesake ||
               replica->has_text(name_of(tenant, wanted.id), remote.version, earlier->text);
    }
};

Library::Library(const std::filesystem::path& store, std::shared_ptr<remote::Link> remote)
    : parts_(std::make_unique<Parts>(store, std::move(remote))) {}

Library::~Library() = default;

Library::Stored Library::put(std::string_view tenant, std::string_view id, std::string_view text,
                             const Details& details, const Condition& condition, TokenSpan tokens) {
    require_valid_id(id);
    const Document document{.entry = {.id = std::string(id),
                                      .bytes = std::ssize(text),
                                      .hash = hash_of(text),
                                      .details = details,
                                      .fetched_at = unix_nanoseconds()},
                            .text = std::string(text)};
    Stored stored = parts_->put(tenant, document, condition, tokens);
    if (stored.entry.is_shared == false)
        log::warning("a document stays in this store alone, as the remote has another text under its id");
    return stored;
}

Entry Library::share(std::string_view tenant, std::string_view id) {
    if (!parts_->replica)
        throw Error(Fault::invalid, "there is no remote to share a document with: give --cache-remote");
    Document document = get(tenant, id);
    document.entry.is_shared = true;
    Entry entry = parts_->put(tenant, document, still_is(document.entry), {}).entry;
    if (entry.is_shared == true) return entry;
    throw Error(
        Fault::invalid,
        std::format("\"{}\" is not shared, as the remote has another text under that id: store this one "
                    "under a new id, and remove it from the old",
                    id));
}

void Library::move(std::string_view from, std::string_view to, std::string_view id) {
    const Document document = get(from, id);
    if (parts_->shelf.is_shared_elsewhere(name_of(from, id))) {
        throw Error(
            Fault::invalid,
            std::format("\"{}\" is in a remote too, and must move there as well: give --cache-remote", id));
    }
    const auto is_free = [&](const Entry* taken) {
        if (taken == nullptr || taken->hash == document.entry.hash) return;
        throw Error(Fault::invalid,
                    std::format("\"{}\" is not moved, as the tenant {} has another text under that "
                                "id: remove one of the two",
                                id, to));
    };
    parts_->put(to, document, is_free, {});
    remove(from, id, still_is(document.entry));
}

Document Library::get(std::string_view tenant, std::string_view id) {
    const int64_t fetched_at = unix_nanoseconds();
    Shelf& shelf = parts_->shelf;
    if (Replica* replica = parts_->replica.get()) {
        const int64_t known = shelf.stamp(tenant, id).version;
        const Replica::Status remote = replica->refresh(tenant, id, /*must=*/known == 0);
        if (remote.is_unreadable) {
            throw Error(
                Fault::unavailable,
                std::format("the document \"{}\" cannot be fetched from the remote cache: try again, or "
                            "put it again",
                            id));
        }
        if (known > 0 && remote.version > known) parts_->janitor.catch_up();
    }
    std::optional<Document> found = shelf.find(tenant, id);
    if (!found) fail_unknown(id);
    if (hash_of(found->text) != found->entry.hash) {
        throw Error(
            Fault::unavailable,
            std::format("the document \"{}\" is damaged in documents.db: put it again, or restore the "
                        "file from a backup",
                        id));
    }
    found->entry.fetched_at = fetched_at;
    return *std::move(found);
}

void Library::remove(std::string_view tenant, std::string_view id, const Condition& condition) {
    Shelf& shelf = parts_->shelf;
    if (const Stamp known = shelf.stamp(tenant, id); known.is_deleted) {
        if (known.version > 0) parts_->janitor.repeat(known.name);  // The last try may have been cut short.
        if (!parts_->replica) fail_unknown(id);                     // And no file is made.
    }
    parts_->change(tenant, id, std::nullopt, {}, [&](const Replica::Status& remote) {
        const std::optional<Document> present = shelf.find(tenant, id);
        if (!present && !remote.is_unreadable) fail_unknown(id);
        if (condition) condition(present ? &present->entry : nullptr);
        Stamp deletion{.name = name_of(tenant, id),
                       .version = version_after(std::max(shelf.stamp(tenant, id).version, remote.version)),
                       .is_deleted = true,
                       .tenant = std::string(tenant),
                       .id = std::string(id)};
        if (parts_->replica && (!present || present->entry.is_shared == true)) {
            parts_->replica->publish_deletion(deletion.name, deletion.version);
            deletion.shared_version = deletion.version;
        }
        shelf.bury({&deletion, 1});
    });
}

std::vector<Entry> Library::list(std::string_view tenant) {
    if (parts_->replica) parts_->replica->refresh_all(tenant);
    return list_local(tenant);
}

std::vector<Entry> Library::list_local(std::string_view tenant) {
    return parts_->shelf.list(tenant);
}

std::vector<TenantTotals> Library::tenants() {
    return parts_->shelf.tenants();
}

int64_t Library::revision() {
    return parts_->shelf.revision();
}

std::shared_ptr<void> Library::watch(Listener listener) {
    parts_->janitor.listen(std::move(listener));
    return {&parts_->janitor, [](Janitor* janitor) { janitor->listen({}); }};
}

}  // namespace reprise::documents
