#include "cache/disk/maintenance.h"

#include <gtest/gtest.h>

#include <atomic>
#include <latch>

#include "disk.h"

namespace reprise::disk {
namespace {

TEST(Maintenance, VerifyFindsEachKindOfFaultAndRemovesIt) {
    const TempDir home;
    Disk disk(home, hybrid_shape());
    const Tokens text = random_tokens(300, 1);
    disk.save(text, {300});
    EXPECT_TRUE(verify(disk.folder).is_clean());
    EXPECT_EQ(verify(disk.folder).sound.records, 9);

    const std::vector<fs::path> files(std::from_range, disk.records());
    flip(files[0], 60);
    fs::resize_file(files[1], 0);
    fs::remove(files[2]);
    std::ofstream(disk.folder / "records/stray") << "x";
    const VerifyReport found = verify(disk.folder);
    EXPECT_EQ(std::tuple(found.sound.records, found.damaged, found.missing, found.strays),
              std::tuple(6, 2, 1, 1));
    EXPECT_TRUE(verify(disk.folder).is_clean());
    disk.save(text, {300});
    EXPECT_EQ(disk.resume(text), 300);

    sqlite::Database(disk.folder / "index.db").script("UPDATE totals SET charge = 1, negated = -1");
    EXPECT_TRUE(verify(disk.folder).is_index_damaged);
    EXPECT_TRUE(disk.records().empty());
}

TEST(Maintenance, CountsAndClearsByTenant) {
    const TempDir home;
    EXPECT_EQ(usage(home.path() / "cache").all.records, 0);
    EXPECT_FALSE(fs::exists(home.path() / "cache"));

    Disk disk(home, dense_shape());
    const Tokens text = random_tokens(300, 1);
    kv::Snapshot theirs = marked_snapshot(disk.memory, head(text, 100));
    theirs.scope = {.tenant = "other", .salt = "salt"};
    disk.save(text);
    disk.save(theirs);
    const DiskUsage before = usage(disk.folder);
    EXPECT_EQ(before.all.bytes, disk.disk_cache.bytes());
    EXPECT_EQ(before.tenants.at("other").records, 5);

    EXPECT_EQ(clear(disk.folder, "other").bytes, before.tenants.at("other").bytes);
    EXPECT_FALSE(usage(disk.folder).tenants.contains("other"));
    EXPECT_EQ(disk.resume(text), 300);
    clear(disk.folder, std::nullopt);
    EXPECT_TRUE(disk.records().empty());
}

TEST(Maintenance, ASaveOfAnInvalidatedVersionIsRefused) {
    const TempDir home;
    Disk disk(home, dense_shape());
    kv::Snapshot late = marked_snapshot(disk.memory, random_tokens(100, 1));
    forget(disk.folder, invalidation_of("manual"));
    late.documents = {span_of("manual", 0, 100)};
    disk.save(late);
    EXPECT_EQ(disk.resume(late.tokens), 0);
    late.documents = {span_of("manual", 0, 100, 2)};
    disk.save(late);
    EXPECT_EQ(disk.resume(late.tokens), 100);
}

TEST(WriteQueue, KeepsAliveOnlySoMuchWhileTheTierStalls) {
    kv::KvPool memory(dense_shape(2048));
    std::latch stall(1);
    std::atomic<size_t> saves = 0;
    WriteQueue queue(memory.shape(), [&](const WeakSnapshot& /*snapshot*/) { ++saves; }, [] {});
    queue.run([&] { stall.wait(); });
    for (int round = 0; round < 1000; ++round)
        queue.save({}, {.tokens = Tokens(64), .pages = {memory.full().allocate()}}, 0);
    EXPECT_GE(memory.bytes_held(), WriteQueue::kBytes / 2);
    EXPECT_LE(memory.bytes_held(), WriteQueue::kBytes + memory.shape().full.page_bytes());
    stall.count_down();
    queue.wait(queue.ticket_for_all());
    EXPECT_LE(saves, 256);
}

}  // namespace
}  // namespace reprise::disk
