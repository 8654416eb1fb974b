#include "cache/disk/disk_cache.h"

#include <fmt/format.h>
#include <gtest/gtest.h>

#include "cache/disk/index_schema.h"
#include "cache/disk/maintenance.h"
#include "disk.h"
#include "refusal.h"

namespace reprise::disk {
namespace {

class DiskCacheTest : public testing::Test {
protected:
    TempDir home;
    Tokens text = random_tokens(300, 1);
};

TEST_F(DiskCacheTest, FindsEveryPrefixAfterARestartButNotForAnotherModelOrTenant) {
    Disk(home, dense_shape()).save(text);
    Disk disk(home, dense_shape());
    for (const size_t length : {1, 63, 64, 65, 299, 300})
        EXPECT_EQ(disk.resume(head(text, length) + Tokens{0}), length);
    EXPECT_EQ(disk.search(head(text, 64) + Tokens{0}).continuation.at(0), text[64]);
    EXPECT_EQ(disk.search({.scope = {"other"}, .tokens = text, .limit = 300}).matched, 0);
    EXPECT_EQ(Disk(home, dense_shape(), {.bytes = 100 * kMiB}, "other").resume(text), 0);
}

TEST_F(DiskCacheTest, WritesEachTokenOnceThroughExtensionsAndForks) {
    Disk disk(home, dense_shape(128));
    std::vector<Tokens> prompts;
    for (size_t length = 10; length <= 300; length += 10) prompts.push_back(head(text, length));
    prompts.push_back(head(text, 75) + random_tokens(100, 2));
    prompts.push_back(head(prompts.back(), 77) + random_tokens(5, 3));
    for (int round = 0; round < 2; ++round) {
        for (const Tokens& prompt : prompts) disk.save(prompt);
    }
    EXPECT_EQ(disk.bytes("records") / 1024, 405 + (405 * 4 + disk.records().size() * 64) / 1024);
    for (const Tokens& prompt : prompts) EXPECT_EQ(disk.resume(prompt), prompt.size());
}

TEST_F(DiskCacheTest, ReadsOnlyWhatTheCallerLacks) {
    Disk disk(home, dense_shape());
    disk.save(text);
    const kv::Snapshot held = marked_snapshot(disk.memory, head(text, 150));
    const auto prefix =
        disk.search({{"default"}, text, 299, {150, held.pages}, 150}).prefix.value_or(kv::Prefix());
    ASSERT_EQ(prefix.length, 299);
    EXPECT_EQ(prefix.pages[1], held.pages[1]);
}

TEST_F(DiskCacheTest, ASearchSeesWhatIsStillQueued) {
    Disk disk(home, dense_shape(512));
    for (unsigned seed = 0; seed < 10; ++seed)
        disk.disk_cache.save(marked_snapshot(disk.memory, random_tokens(300, seed)), 0);
    EXPECT_EQ(disk.resume(random_tokens(300, 9)), 300);
}

TEST_F(DiskCacheTest, ResumesAtCheckpointsOfWindowsAndRecurrentState) {
    const std::vector<size_t> positions{1, 40, 64, 99, 128, 227, 300};
    Disk(home, hybrid_shape()).save(text, positions);
    Disk disk(home, hybrid_shape());
    for (const size_t position : positions)
        EXPECT_EQ(disk.resume(head(text, position) + Tokens{0}), position);
    EXPECT_EQ(disk.resume(head(text, 226)), 128);
}

TEST_F(DiskCacheTest, LimitsCheckpointsOnAPathAndPins) {
    Disk disk(home, hybrid_shape(), {.bytes = 100 * kMiB, .checkpoints_on_path = 2, .pins = 1});
    disk.save(text, {50}, Priority::pin);
    disk.save(text, {100, 200});
    EXPECT_EQ(disk.resume(head(text, 150)), 50);
    disk.save(random_tokens(50, 2), {40}, Priority::pin);
    EXPECT_EQ(disk.resume(head(text, 150)), 0);
    EXPECT_EQ(disk.resume(text), 200);
}

TEST_F(DiskCacheTest, ALongConversationKeepsItsLastCheckpointsAndThinsTheClosestOfTheRest) {
    Disk disk(home, hybrid_shape(), {.bytes = 100 * kMiB, .checkpoints_on_path = 5});
    for (const size_t end : {100, 105, 200, 290, 295, 296}) disk.save(head(text, end), {end});
    for (const size_t kept : {100, 200, 290, 295, 296}) EXPECT_EQ(disk.resume(head(text, kept)), kept);
    EXPECT_EQ(disk.resume(head(text, 105)), 100);
}

TEST_F(DiskCacheTest, DropsAnAbandonedAnswerButNoBranchThatWentOn) {
    Disk disk(home, hybrid_shape());
    const Tokens continued = head(text, 100) + random_tokens(100, 2);
    disk.save(text, {100, 200, 205, 300});
    disk.save(continued, {150, 190, 200});
    for (const size_t fork : {202, 101})
        disk.disk_cache.drop_abandoned_answer({"default"},
                                              head(fork == 202 ? text : continued, fork) + Tokens{0});
    disk.disk_cache.flush();
    EXPECT_EQ(disk.resume(text), 200);
    EXPECT_EQ(disk.resume(continued), 200);
}

TEST_F(DiskCacheTest, AnyDamagedRecordCostsOnlyReuseAndHeals) {
    Disk disk(home, hybrid_shape());
    disk.save(text, {300});
    const std::vector<std::function<void(const fs::path&)>> damages{
        [](const fs::path& file) { flip(file, 9); },
        [](const fs::path& file) { flip(file, fs::file_size(file) / 2); },
        [](const fs::path& file) { fs::resize_file(file, fs::file_size(file) - 1); },
        [](const fs::path& file) { fs::resize_file(file, 0); },
        [](const fs::path& file) { fs::remove(file); },
    };
    const std::set<fs::path> records = disk.records();
    ASSERT_EQ(records.size(), 9);
    for (const fs::path& record : records) {
        for (const auto& damage : damages) {
            damage(record);
            const bool is_there = fs::exists(record);
            const TierResult found = disk.search(text);
            EXPECT_FALSE(found.prefix);
            EXPECT_EQ(found.met_damage, is_there);
            disk.save(text, {300});
            ASSERT_EQ(disk.resume(text), 300);
        }
    }
}

TEST_F(DiskCacheTest, StartsAgainWhenTheIndexIsCorruptOrTheFolderDeleted) {
    Disk(home, dense_shape()).save(text);
    std::ofstream(home.path() / "cache/index.db") << std::string(5000, 'x');
    Disk disk(home, dense_shape());
    for (int round = 0; round < 2; ++round) {
        EXPECT_EQ(disk.resume(text), 0);
        disk.save(head(text, 100));
        EXPECT_EQ(disk.resume(text), 100);
        EXPECT_EQ(disk.records().size(), 5);
        fs::remove_all(disk.folder);
    }
}

TEST_F(DiskCacheTest, AnyByteOfTheIndexMayBeFlipped) {
    const TempDir original;
    Disk(original, hybrid_shape()).save(text, {300});
    const uint64_t size = fs::file_size(original.path() / "cache/index.db");
    for (uint64_t at = 0; at < size; at += at < 100 ? 1 : 211) {
        fs::remove_all(home.path() / "cache");
        fs::copy(original.path(), home.path(), fs::copy_options::recursive);
        flip(home.path() / "cache/index.db", at);
        Disk disk(home, hybrid_shape());
        for (int round = 0; round < 3 && disk.resume(text) < 300; ++round) disk.save(text, {300});
        ASSERT_EQ(disk.resume(text), 300) << "at byte " << at;
    }
}

TEST_F(DiskCacheTest, TheIndexMayBeEmptiedOrCutWhileItIsInUse) {
    Disk disk(home, dense_shape());
    for (const uint64_t size : {0, 1000, 5000}) {
        disk.save(text);
        ASSERT_EQ(disk.resume(text), 300);
        fs::resize_file(disk.folder / "index.db", size);
        disk.save(random_tokens(100, static_cast<unsigned>(size)));
        disk.save(text);
        EXPECT_EQ(disk.resume(text), 300);
    }
}

TEST_F(DiskCacheTest, DropsAnOlderFormatAndLeavesANewerAlone) {
    const auto set_version = [&](int64_t version) {
        sqlite::Database(home.path() / "cache/index.db")
            .script(fmt::format("PRAGMA user_version = {}; PRAGMA application_id = {}", version,
                                index_schema::kMagic + version)
                        .c_str());
    };
    Disk(home, dense_shape()).save(text);
    set_version(index_schema::kVersion + 1);
    EXPECT_EQ(Disk(home, dense_shape()).resume(text), 0);
    EXPECT_THAT([&] { usage(home.path() / "cache"); }, is_refused("newer Reprise", ErrorKind::unsupported));
    set_version(index_schema::kVersion);
    EXPECT_EQ(Disk(home, dense_shape()).resume(text), 300);
    set_version(index_schema::kVersion - 1);
    Disk disk(home, dense_shape());
    EXPECT_EQ(disk.resume(text), 0);
    EXPECT_TRUE(disk.records().empty());
}

TEST_F(DiskCacheTest, RemovesStrayFilesAfterAReboot) {
    Disk(home, dense_shape()).save(text);
    const fs::path stray = home.path() / "cache/records" / std::string(64, 'a');
    std::ofstream(stray) << "a record whose row was never synced";
    sqlite::Database(home.path() / "cache/index.db").script("UPDATE totals SET boot = 'earlier'");
    Disk disk(home, dense_shape());
    disk.disk_cache.flush();
    EXPECT_FALSE(fs::exists(stray));
    EXPECT_EQ(disk.resume(text), 300);
}

TEST_F(DiskCacheTest, ASearchDoesNotWaitForAStalledWriter) {
    Disk disk(home, dense_shape());
    disk.save(text);
    sqlite::Database other(disk.folder / "index.db");
    {
        const sqlite::Transaction stall(other);
        disk.disk_cache.save(marked_snapshot(disk.memory, random_tokens(300, 2)), 0);
        EXPECT_EQ(disk.resume(text), 300);
    }
    EXPECT_EQ(disk.resume(random_tokens(300, 2)), 300);
}

TEST_F(DiskCacheTest, AnIncrementalSaveRewritesWhatWasLostSinceTheLast) {
    Disk disk(home, dense_shape());
    const kv::Snapshot whole = marked_snapshot(disk.memory, text);
    disk.save(head(text, 128));
    clear(disk.folder, std::nullopt);
    disk.disk_cache.save(whole, 128);
    EXPECT_EQ(disk.resume(text), 300);
}

TEST_F(DiskCacheTest, AFolderThatCannotBeMadeCostsOnlyReuse) {
    std::ofstream(home.path() / "cache") << "a file";
    Disk disk(home, dense_shape());
    disk.save(text);
    EXPECT_EQ(disk.resume(text), 0);
}

TEST_F(DiskCacheTest, KeepsItsBudgetAndProtectsDocuments) {
    const DiskLimits limits{.bytes = 2 * kMiB};
    Disk disk(home, dense_shape(128), limits);
    kv::Snapshot document = marked_snapshot(disk.memory, text);
    document.documents = {span_of("manual", 0, 300)};
    disk.save(document);
    for (unsigned seed = 2; seed < 30; ++seed) {
        disk.save(random_tokens(seed == 10 ? 5000 : 300, seed));
        ASSERT_LE(disk.bytes(), limits.bytes);
    }
    EXPECT_EQ(disk.resume(text), 300);
    EXPECT_EQ(disk.resume(random_tokens(300, 29)), 300);
    const TierResult evicted = disk.search(random_tokens(300, 22));
    EXPECT_EQ(evicted.held, 0);
    EXPECT_EQ(evicted.matched, 300);

    forget(disk.folder, invalidation_of("manual"));
    EXPECT_EQ(disk.resume(text), 0);
    EXPECT_EQ(disk.search(random_tokens(300, 22)).matched, 0);
}

TEST_F(DiskCacheTest, ASharedStartTokenKeepsNoOldPromptOnDisk) {
    Disk disk(home, dense_shape(128), {.bytes = kMiB});
    for (unsigned seed = 0; seed < 5; ++seed) disk.save(Tokens{1} + random_tokens(300, seed));
    EXPECT_EQ(disk.resume(Tokens{1} + random_tokens(300, 0)), 1);
    EXPECT_EQ(disk.resume(Tokens{1} + random_tokens(300, 4)), 301);
}

TEST_F(DiskCacheTest, ShrinksToASmallerBudgetAtTheStart) {
    {
        Disk disk(home, dense_shape(128));
        for (unsigned seed = 0; seed < 20; ++seed) disk.save(random_tokens(300, seed));
    }
    Disk disk(home, dense_shape(128), {.bytes = kMiB});
    EXPECT_LE(disk.bytes(), kMiB);
    EXPECT_EQ(disk.resume(random_tokens(300, 19)), 300);
}

TEST_F(DiskCacheTest, SeveralWritersShareOneBudget) {
    const DiskLimits limits{.bytes = kMiB};
    const auto work = [&](unsigned worker) {
        Disk disk(home, dense_shape(32), limits);
        for (unsigned round = 0; round < 40; ++round) {
            const Tokens prompt = head(text, 7 * round) + random_tokens(200, 100 * (worker % 2) + round);
            disk.resume(prompt);
            disk.save(prompt);
        }
    };
    {
        const std::array workers{std::jthread(work, 0), std::jthread(work, 1), std::jthread(work, 2)};
    }
    Disk disk(home, dense_shape(32), limits);
    EXPECT_LE(disk.bytes(), limits.bytes);
    EXPECT_GE(disk.resume(text), 7 * 39);
}

TEST_F(DiskCacheTest, ACachedDigestIsNotUsedAfterTheFileChanges) {
    const fs::path file = home.path() / "model";
    const auto digest = [&] { return PinnedFile(file, digest_cache(home.path() / "cache")).digest(); };
    std::ofstream(file) << "abc";
    EXPECT_EQ(to_hex(digest()), "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
    const Key before = digest();
    const auto time = fs::last_write_time(file);
    std::this_thread::sleep_for(std::chrono::milliseconds(20));  // File times move in ticks.
    std::ofstream(file) << "abd";
    fs::last_write_time(file, time);
    EXPECT_NE(digest(), before);
}

}  // namespace
}  // namespace reprise::disk
