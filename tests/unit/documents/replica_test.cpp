#include "documents/replica.h"

#include "documents/document_store.h"
#include "documents/serialized_document.h"
#include "memory_bucket.h"
#include "refusal.h"
#include "temp_dir.h"

namespace reprise::documents {
namespace {

using remote::MemoryBucket;

struct Server {
    explicit Server(remote::MemoryRemote& shared)
        : remote(shared), documents(store.path(), MemoryBucket::link(shared)) {}

    std::string text(const std::string& id = "notes") { return documents.get("default", id).text; }

    /// What the InvalidationWorker's thread does every second.
    void sync() {
        DocumentDb db(store.path(), MemoryBucket(remote).address());
        Replica(MemoryBucket::link(remote), db).sync({});
    }

    remote::MemoryRemote& remote;
    TempDir store;
    DocumentStore documents;
};

class Replicas : public testing::Test {
protected:
    remote::MemoryRemote remote;
    Server a{remote};
    Server b{remote};
    Server c{remote};
};

TEST_F(Replicas, AChangeOnOneServerShowsOnTheOthersAndToNoOtherTenant) {
    a.documents.put("default", "notes", "one", {.filename = "notes.txt"});
    EXPECT_EQ(b.text(), "one");
    EXPECT_EQ(c.documents.list("default").at(0).metadata.filename, "notes.txt");
    EXPECT_TRUE(c.documents.list("other").empty());
    EXPECT_THAT([&] { c.documents.get("other", "notes"); }, is_refused("no document", ErrorKind::not_found));

    EXPECT_EQ(b.documents.put("default", "notes", "two").change, Change::replaced);
    EXPECT_EQ(a.text(), "two");
    c.documents.remove("default", "notes");
    EXPECT_THAT([&] { a.text(); }, is_refused("no document", ErrorKind::not_found));
    EXPECT_TRUE(b.documents.list("default").empty());
    a.documents.put("default", "notes", "three");
    EXPECT_EQ(c.text(), "three");
}

TEST_F(Replicas, ADeletedDocumentNeverComesBack) {
    a.documents.put("default", "notes", "one");
    a.documents.put("default", "kept", "stays");
    EXPECT_EQ(b.text(), "one");
    const auto earlier = remote.objects;
    a.documents.remove("default", "notes");
    remote.objects.insert(earlier.begin(), earlier.end());  // As when a write arrives late.
    EXPECT_THAT([&] { c.text(); }, is_refused("no document", ErrorKind::not_found));

    // The remote loses everything, and the server that missed the deletion refills it first.
    remote.objects.clear();
    for (Server* server : {&b, &a, &b}) server->sync();
    Server fresh(remote);
    for (Server* server : {&a, &b, &c, &fresh}) {
        EXPECT_THAT([&] { server->text(); }, is_refused("no document", ErrorKind::not_found));
        EXPECT_EQ(server->text("kept"), "stays");
    }
}

TEST_F(Replicas, AnOutageFailsOnlyChangesAndDocumentsThatMustBeFetched) {
    a.documents.put("default", "notes", "one");
    remote.is_down = true;
    const auto is_unavailable = is_refused("remote cache", ErrorKind::unavailable);
    EXPECT_THAT([&] { b.text(); }, is_unavailable);
    EXPECT_THAT([&] { a.documents.put("default", "notes", "two"); }, is_unavailable);
    EXPECT_THAT([&] { a.documents.remove("default", "notes"); }, is_unavailable);
    EXPECT_EQ(a.text(), "one");
    EXPECT_EQ(a.documents.list("default").size(), 1);
    remote.is_down = false;
    EXPECT_EQ(b.text(), "one");
}

TEST_F(Replicas, ADamagedTextIsNeverServedNorAnOlderOneInItsPlace) {
    a.documents.put("default", "notes", "one");
    EXPECT_EQ(b.text(), "one");
    a.documents.put("default", "notes", "two");
    for (auto& [name, bytes] : remote.objects) bytes.at(bytes.size() / 2) ^= std::byte{1};
    EXPECT_THAT([&] { b.text(); }, is_refused("cannot be fetched", ErrorKind::unavailable));
    a.documents.put("default", "notes", "two");
    EXPECT_EQ(b.text(), "two");
}

TEST_F(Replicas, WhatAStoreHadBeforeItHadARemoteIsSharedOnRequest) {
    DocumentStore(a.store.path()).put("default", "notes", "one");
    a.sync();
    EXPECT_THAT([&] { b.text(); }, is_refused("no document", ErrorKind::not_found));
    EXPECT_EQ(a.documents.share("default", "notes").is_shared, true);
    EXPECT_EQ(b.text(), "one");
}

TEST_F(Replicas, AChangeMadeWithoutTheRemoteFollowsOnUnlessTheRemoteHasOneToo) {
    for (const char* id : {"edited", "clashing", "deleted", "revived"}) a.documents.put("default", id, "one");
    DocumentStore offline(a.store.path());
    b.documents.put("default", "clashing", "of b");
    b.documents.put("default", "revived", "of b");
    for (const char* id : {"edited", "clashing"}) offline.put("default", id, "of a");
    for (const char* id : {"deleted", "revived"}) offline.remove("default", id);
    a.sync();
    EXPECT_EQ(b.text("edited"), "of a");
    EXPECT_THAT([&] { b.text("deleted"); }, is_refused("no document", ErrorKind::not_found));
    EXPECT_EQ(a.text("clashing"), "of a");
    EXPECT_EQ(b.text("clashing"), "of b");
    EXPECT_EQ(a.text("revived"), "of b");
    EXPECT_THAT([&] { a.documents.share("default", "clashing"); }, is_refused("another text"));
}

TEST_F(Replicas, WhatSchemaTwoHadSharedFollowsChangesMadeWithoutTheRemote) {
    const TempDir store;
    {
        DocumentStore earlier(store.path(), MemoryBucket::link(remote));
        for (const char* id : {"kept", "edited", "deleted"}) earlier.put("default", id, "one");
    }
    sqlite::Database(store.path() / "documents.db")
        .script(
            "DROP TABLE expiries;"
            "DROP TABLE files; DROP TABLE sources; DROP TABLE shared; DROP INDEX documents_by_hash;"
            "ALTER TABLE retirements DROP COLUMN hash; PRAGMA user_version = 2");
    DocumentStore offline(store.path());
    offline.put("default", "edited", "two");
    offline.remove("default", "deleted");

    DocumentDb db(store.path(), MemoryBucket(remote).address());
    Replica(MemoryBucket::link(remote), db).sync({});
    EXPECT_FALSE(db.latest_version("default", "kept").is_private());
    EXPECT_EQ(b.text("edited"), "two");
    EXPECT_THAT([&] { b.text("deleted"); }, is_refused("no document", ErrorKind::not_found));
}

TEST_F(Replicas, APrivateDocumentOutlivesTheDeletionOfASharedOneWithItsId) {
    b.documents.put("default", "notes", "of b");
    DocumentStore(a.store.path()).put("default", "notes", "of a");
    b.documents.remove("default", "notes");
    a.sync();
    EXPECT_EQ(a.text(), "of a");
    EXPECT_TRUE(c.documents.list("default").empty());
}

TEST_F(Replicas, AnotherRemoteGetsNothingUnlessItIsTheSameUnderANewAddress) {
    a.documents.put("default", "notes", "one", {.source = "file:///notes"});
    remote::MemoryRemote other;
    DocumentDb db(a.store.path(), MemoryBucket(other).address());
    Replica(MemoryBucket::link(other), db).sync({});
    EXPECT_TRUE(Server(other).documents.list("default").empty());

    other.objects = remote.objects;
    DocumentStore moved(a.store.path(), MemoryBucket::link(other));
    EXPECT_EQ(moved.list("default").at(0).is_shared, true);
    EXPECT_EQ(Server(other).documents.list("default").at(0).metadata.source, "file:///notes");
}

Document scanned_letter() {
    const std::string original("%PDF\0\xFF", 6);
    const FileInfo file{.hash = hash_of(original),
                        .bytes = 6,
                        .name = "letter.pdf",
                        .media_type = "application/pdf",
                        .extractor = 1,
                        .page_starts = {0, 4, 4},
                        .unread_pages = {2}};
    return {.info = {.id = "letter", .metadata = {.file = file}}, .text = "one\ntwo\n", .original = original};
}

TEST_F(Replicas, AnOriginalAndItsPagesTravelHoweverTheDocumentDoes) {
    const Document letter = scanned_letter();
    const auto expect_whole = [&](const char* tenant) {
        const Document found = Server(remote).documents.get_with_original(tenant, "letter");
        EXPECT_EQ(found.original, letter.original) << tenant;
        EXPECT_EQ(found.info.metadata.file, letter.info.metadata.file) << tenant;
    };
    a.documents.put("put", letter);
    expect_whole("put");

    DocumentStore offline(a.store.path());
    offline.put("shared", letter);
    a.documents.share("shared", "letter");
    expect_whole("shared");

    a.documents.put("edited", "letter", "draft");
    offline.put("edited", letter);
    a.sync();
    expect_whole("edited");

    b.documents.move("put", "moved", "letter");
    expect_whole("moved");

    for (const char* tenant : {"shared", "edited", "moved"}) a.documents.remove(tenant, "letter");
    for (const auto& [name, bytes] : remote.objects)
        EXPECT_FALSE(std::ranges::contains_subrange(bytes, std::as_bytes(std::span(letter.original))))
            << name;
}

TEST_F(Replicas, TheGenerationMovesWithEveryChangeAndOnlyThen) {
    a.documents.put("default", "notes", "one");
    int64_t seen = a.documents.generation("default");
    const auto has_moved = [&] {
        const int64_t now = a.documents.generation("default");
        return now != std::exchange(seen, now);
    };
    EXPECT_FALSE(has_moved());
    a.documents.put("default", "own", "two");
    EXPECT_TRUE(has_moved());
    b.documents.put("default", "of a server", "three");
    EXPECT_TRUE(has_moved());
    EXPECT_EQ(a.documents.list_local("default").size(), 3);
    DocumentStore(a.store.path()).put("default", "of a process", "four");
    EXPECT_TRUE(has_moved());
    EXPECT_FALSE(has_moved());
}

TEST(SerializedDocument, AddsAnOriginalAfterTheFieldsThatTheFirstReleaseReads) {
    const Document letter = scanned_letter();
    const std::string body =
        "Reprise document 1\n1:t\n6:letter\n1:0\n1:0\n1:0\n4:chat\n0:\n0:\n8:one\ntwo\n\n0:\n64:" +
        letter.info.metadata.file.hash +
        "\n1:6\n10:letter.pdf\n15:application/pdf\n0:\n1:1\n5:0 4 4\n1:2\n6:" + letter.original + '\n';
    const std::string whole = body + hash_of(body);
    EXPECT_TRUE(std::ranges::equal(pack("t", letter), std::as_bytes(std::span(whole))));
}

TEST(SerializedDocument, CarriesTheTimeAtWhichItExpires) {
    Document document{.text = "a"};
    document.info.metadata.expires_at = 1'800'000'000;
    EXPECT_EQ(unpack(pack("t", document)).value_or(SerializedDocument()).document.info.metadata,
              document.info.metadata);
}

TEST(SerializedDocument, KeepsItsFormat) {
    const std::string body = "Reprise document 1\n1:t\n3:a:b\n1:7\n1:5\n1:6\n4:chat\n0:\n0:\n3:x\ny\n";
    const std::string whole = body + hash_of(body);
    const SerializedDocument serialized =
        unpack(std::as_bytes(std::span(whole))).value_or(SerializedDocument());
    EXPECT_EQ(serialized.document.info.id, "a:b");
    EXPECT_EQ(serialized.document.text, "x\ny");
    EXPECT_TRUE(
        std::ranges::equal(pack(serialized.tenant, serialized.document), std::as_bytes(std::span(whole))));
}

}  // namespace
}  // namespace reprise::documents
