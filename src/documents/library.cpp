#include "documents/library.h"

#include <algorithm>
#include <chrono>
#include <format>
#include <optional>
#include <utility>

#include "core/error.h"
#include "core/utf8.h"
#include "documents/janitor.h"

namespace reprise::documents {
namespace {

constexpr int64_t kNanoseconds = 1'000'000'000;

/// The time in nanoseconds, so that servers that do not hear of each other's change still agree on the later.
int64_t version_after(int64_t known) {
    const auto now = std::chrono::system_clock::now().time_since_epoch();
    return std::max(known + 1, std::chrono::duration_cast<std::chrono::nanoseconds>(now).count());
}

[[noreturn]] void fail_unknown(std::string_view id) {
    throw Error(
        Fault::not_found,
        std::format("there is no document \"{}\": `reprise doc ls` and GET /v1/documents list them", id));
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
        : shelf(store),
          replica(link ? std::make_unique<Replica>(std::move(link), shelf) : nullptr),
          janitor(shelf, replica.get(), store / "cache") {}

    /// Runs a change, which is told what the remote has.
    void change(std::string_view tenant, std::string_view id, TokenSpan successor,
                const std::function<void(const Replica::Status&)>& work) {
        const Replica::Status status =
            replica ? replica->refresh(tenant, id, /*must=*/true) : Replica::Status();
        janitor.after({.name = name_of(tenant, id), .successor = successor}, [&] {
            // The file is not kept locked while the remote is awaited: there, versions settle a race.
            replica ? work(status) : shelf.transact([&] { work(status); });
        });
    }

    Shelf shelf;
    std::unique_ptr<Replica> replica;
    Janitor janitor;
};

Library::Library(const std::filesystem::path& store, std::shared_ptr<remote::Link> remote)
    : parts_(std::make_unique<Parts>(store, std::move(remote))) {}

Library::~Library() = default;

Library::Stored Library::put(std::string_view tenant, std::string_view id, std::string_view text,
                             const Details& details, const Condition& condition, TokenSpan tokens) {
    require_valid_id(id);
    Shelf& shelf = parts_->shelf;
    Document document{.entry = {.id = std::string(id),
                                .bytes = std::ssize(text),
                                .hash = hash_of(text),
                                .details = details},
                      .text = std::string(text)};
    Entry& entry = document.entry;
    Change change = Change::none;
    parts_->change(tenant, id, tokens, [&](const Replica::Status& remote) {
        const std::optional<Document> earlier = shelf.find(tenant, id);
        if (condition) condition(earlier ? &earlier->entry : nullptr);
        const bool is_same = earlier && earlier->text == text && earlier->entry.hash == entry.hash;
        if (!is_same) change = earlier ? Change::replaced : Change::added;

        const int64_t known = std::max(shelf.stamp(tenant, id).version, remote.version);
        const bool is_unchanged =
            is_same && earlier->entry.details == details && earlier->entry.version == known;
        entry.version = is_unchanged ? known : version_after(known);
        entry.updated_at = is_same ? earlier->entry.updated_at : entry.version / kNanoseconds;
        entry.created_at = earlier ? earlier->entry.created_at : entry.updated_at;
        if (parts_->replica) parts_->replica->publish(tenant, document);  // That also mends a damaged copy.
        shelf.store(tenant, document);
    });
    return {.entry = std::move(entry), .change = change};
}

Document Library::get(std::string_view tenant, std::string_view id) {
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
    return *std::move(found);
}

void Library::remove(std::string_view tenant, std::string_view id, const Condition& condition) {
    Shelf& shelf = parts_->shelf;
    if (!parts_->replica && shelf.stamp(tenant, id).is_deleted) fail_unknown(id);  // And no file is made.
    parts_->change(tenant, id, {}, [&](const Replica::Status& remote) {
        const std::optional<Document> present = shelf.find(tenant, id);
        if (!present && !remote.is_unreadable) fail_unknown(id);
        if (condition) condition(present ? &present->entry : nullptr);
        const Stamp deletion{
            .name = name_of(tenant, id),
            .version = version_after(std::max(shelf.stamp(tenant, id).version, remote.version)),
            .is_deleted = true,
            .tenant = std::string(tenant),
            .id = std::string(id)};
        if (parts_->replica) parts_->replica->publish_deletion(deletion.name, deletion.version);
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

std::vector<std::string> Library::tenants() {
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
