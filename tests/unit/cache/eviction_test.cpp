// Both tiers evict by one policy, so most tests run on each.

#include <gtest/gtest.h>

#include <memory>

#include "cache/disk/maintenance.h"
#include "cache/document_room.h"
#include "cache/ram/prefix_tree.h"
#include "disk.h"

namespace reprise::cache {
namespace {

constexpr uint64_t kBudget = 4 * kMiB;
constexpr size_t kTokens = 256;
constexpr unsigned kFilling = 16;  ///< So many prompts of kTokens are as large as the budget.

kv::Snapshot stored_document(kv::KvPool& memory, unsigned number, const Tokens& question = {},
                             size_t tokens = kTokens) {
    const Tokens prompt = Tokens{1} + random_tokens(tokens - 1, 1000 + number) + question;
    kv::Snapshot snapshot = marked_snapshot(memory, prompt);
    snapshot.documents = {span_of(std::to_string(number), 1, tokens)};
    return snapshot;
}

Tokens conversation(unsigned number, size_t tokens = kTokens) {
    return Tokens{1} + random_tokens(tokens - 1, number);
}

class EitherTier : public testing::TestWithParam<bool> {
protected:
    void add(const kv::Snapshot& snapshot) {
        if (GetParam()) {
            disk.save(snapshot);
            ASSERT_LE(disk.bytes(), kBudget);
        } else {
            ram.insert(snapshot);
            ram.trim(kBudget);
        }
    }
    void chat(const Tokens& tokens) { add(marked_snapshot(disk.memory, tokens)); }
    void read(unsigned number, const Tokens& question = {}) {
        add(stored_document(disk.memory, number, question));
    }

    /// It does not count as a use.
    size_t held(const Tokens& tokens) {
        return GetParam() ? disk.resume(tokens) : ram.resumable({"default"}, tokens);
    }
    bool holds_document(unsigned number) {
        return held(stored_document(disk.memory, number).tokens) == kTokens;
    }

    TempDir home;
    disk::Disk disk{home, dense_shape(128), {.bytes = kBudget}};
    PrefixTree ram{dense_shape(128), {}};
};

TEST_P(EitherTier, AShelfOfFiveBudgetsNeitherKeepsAChatOutNorFlushesIt) {
    for (unsigned number = 0; number < 5 * kFilling; ++number) read(number);
    EXPECT_TRUE(holds_document(5 * kFilling - 12)) << "documents may use what nothing else wants";
    chat(conversation(1));
    EXPECT_EQ(held(conversation(1)), kTokens);
    for (unsigned number = 0; number < 5 * kFilling; ++number) read(number);
    EXPECT_EQ(held(conversation(1)), kTokens);
    EXPECT_FALSE(holds_document(0));
    EXPECT_TRUE(holds_document(5 * kFilling - 1));
}

TEST_P(EitherTier, ADocumentLargerThanTheTierFlushesNoChat) {
    chat(conversation(1));
    const kv::Snapshot book = stored_document(disk.memory, 0, {}, kTokens * kFilling * 2);
    add(book);
    EXPECT_EQ(held(conversation(1)), kTokens);
    EXPECT_GT(held(book.tokens), kTokens * kFilling / 2);
}

TEST_P(EitherTier, QuestionsDoNotShieldTheirDocuments) {
    chat(conversation(1));
    for (unsigned number = 0; number < 2 * kFilling; ++number)
        add(stored_document(disk.memory, number, {7, 7}, 2 * kTokens));
    EXPECT_EQ(held(conversation(1)), kTokens);
}

TEST_P(EitherTier, NorDoQuotationsFromBeforeTheyWereStored) {
    chat(conversation(1));
    for (unsigned number = 0; number < 6; ++number) {
        const kv::Snapshot quoted = stored_document(disk.memory, number, {7, 7}, 2 * kTokens);
        add({.scope = quoted.scope, .tokens = quoted.tokens, .pages = quoted.pages});
        const DocumentClaim claim{"default", head(quoted.tokens, 2 * kTokens), quoted.documents[0]};
        ram.claim(claim);
        disk.disk_cache.claim({}, claim);
    }
    for (unsigned number = 100; number < 100 + kFilling; ++number) read(number);
    EXPECT_EQ(held(conversation(1)), kTokens);
    EXPECT_TRUE(holds_document(100 + kFilling - 8));
}

TEST_P(EitherTier, DocumentsThatFitTheirRoomOutlastTrafficUntilTheirProtectionAges) {
    const uint64_t room = GetParam() ? disk_document_room(kBudget) : ram_document_room(kBudget);
    const auto count = static_cast<unsigned>(room / document_bytes(disk.memory.shape(), kTokens));
    ASSERT_GE(count, 6);
    for (unsigned number = 0; number < count; ++number) read(number);
    unsigned chats = 0;
    while (chats < 4 * kFilling) chat(conversation(++chats));
    for (unsigned number = 0; number < count; ++number) EXPECT_TRUE(holds_document(number)) << number;
    EXPECT_LT(held(conversation(1)), 10);

    read(0, {7});
    while (chats < (kDocumentTurnovers + 2) * kFilling) chat(conversation(++chats));
    EXPECT_TRUE(holds_document(0));
    EXPECT_FALSE(holds_document(1));
}

TEST_P(EitherTier, ChatsTakeFromDocumentsOnlyWhatIsOverTheirShare) {
    for (unsigned number = 0; number < kFilling; ++number) read(number);
    for (unsigned number = 0; number < 2 * kFilling; ++number) chat(conversation(number));
    EXPECT_FALSE(holds_document(kFilling / 2 - 1));
    EXPECT_TRUE(holds_document(kFilling / 2 + 2));
    EXPECT_EQ(held(conversation(2 * kFilling - 6)), kTokens);
}

INSTANTIATE_TEST_SUITE_P(, EitherTier, testing::Bool(),
                         [](const auto& run) { return run.param ? "disk" : "ram"; });

TEST(DiskEviction, StartsWithModelsThatNoProcessHasLoaded) {
    const TempDir home;
    const disk::DiskLimits limits{.bytes = kBudget};
    disk::Disk ours(home, dense_shape(128), limits);
    disk::Disk idle(home, dense_shape(128), limits, "idle");
    ours.save(conversation(0));
    idle.save(stored_document(idle.memory, 0));
    {
        disk::Disk gone(home, dense_shape(128), limits, "gone");
        for (unsigned number = 1; number <= 4; ++number) gone.save(stored_document(gone.memory, number));
    }
    for (unsigned number = 1; number <= 8; ++number) ours.save(conversation(number));
    EXPECT_EQ(ours.resume(conversation(0)), kTokens);
    EXPECT_EQ(idle.resume(stored_document(idle.memory, 0).tokens), kTokens);
    disk::Disk back(home, dense_shape(128), limits, "gone");
    EXPECT_LT(back.resume(stored_document(back.memory, 1).tokens), kTokens);
    EXPECT_EQ(back.resume(stored_document(back.memory, 4).tokens), kTokens) << "only pressure evicts";
}

TEST(DiskEviction, CountsMarksAgainstTheBudget) {
    const TempDir home;
    disk::Disk disk(home, dense_shape(), {.bytes = kMiB});
    for (unsigned number = 1; number < 4; ++number) disk.save(conversation(number, 1000));
    kv::Snapshot copy = marked_snapshot(disk.memory, conversation(0, 1000));
    for (int number = 0; number < 400; ++number) {
        copy.documents = {span_of(std::to_string(number), 0, 1000)};
        disk.save(copy);
        ASSERT_LE(disk.bytes(), kMiB - disk::kRequestLogBytes) << number;
    }
    EXPECT_TRUE(disk::verify(disk.folder).is_clean());
}

TEST(DiskEviction, LeavesNoMarksOfEvictedDocumentsOnASharedStart) {
    const TempDir home;
    disk::Disk disk(home, dense_shape(128), {.bytes = kMiB});
    const Tokens start = random_tokens(6, 0);
    const auto text = [&](unsigned number) { return start + random_tokens(100, 1 + number); };
    for (unsigned number = 0; number < 50; ++number) {
        kv::Snapshot document = marked_snapshot(disk.memory, text(number));
        document.documents = {span_of(std::to_string(number), 1, 106)};
        disk.save(document);
    }
    EXPECT_LE(sqlite::Database(disk.folder / "index.db").integer("SELECT count(DISTINCT name) FROM marks"),
              7);

    // The first document's own tokens are in the shared record, so it must keep its mark.
    ASSERT_EQ(disk.resume(text(0)), 16);
    disk::forget(disk.folder, invalidation_of("0"));
    EXPECT_EQ(disk.resume(text(0)), 6);
    EXPECT_EQ(disk.resume(text(49)), 106);
}

TEST(DiskBudget, IsKeptWithTheStoreAndOverridesDefaults) {
    const TempDir home;
    const disk::DiskLimits small_default{.bytes = kMiB, .is_default = true};
    disk::Disk earlier(home, dense_shape(128), small_default);
    {
        disk::Disk server(home, dense_shape(128), {.bytes = kBudget});
        for (unsigned number = 0; number < 8; ++number) server.save(conversation(number));
    }
    disk::Disk later(home, dense_shape(128), small_default);
    EXPECT_EQ(later.disk_cache.budget(), kBudget);
    earlier.save(conversation(8));
    later.save(conversation(9));
    EXPECT_EQ(later.resume(conversation(0)), kTokens);

    const disk::Disk smaller(home, dense_shape(128), {.bytes = kMiB});
    disk::Disk large_default(home, dense_shape(128), {.bytes = kBudget, .is_default = true});
    for (unsigned number = 0; number < 8; ++number) large_default.save(conversation(number));
    EXPECT_LE(large_default.bytes(), kMiB);
}

TEST(DiskBudget, ASmallerDefaultCutsNothingDown) {
    const TempDir home;
    disk::Disk server(home, dense_shape(128), {.bytes = kBudget, .is_default = true});
    for (unsigned number = 0; number < 8; ++number) server.save(conversation(number));
    const uint64_t held = server.disk_cache.bytes();
    disk::Disk command(home, dense_shape(128), {.bytes = kMiB, .is_default = true});
    command.save(conversation(8));
    EXPECT_EQ(command.resume(conversation(2)), kTokens);
    EXPECT_EQ(command.resume(conversation(8)), kTokens);
    EXPECT_LE(command.disk_cache.bytes(), held);
}

}  // namespace
}  // namespace reprise::cache
