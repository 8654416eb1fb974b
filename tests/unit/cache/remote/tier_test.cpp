#include "cache/remote/tier.h"

#include <gtest/gtest.h>

#include "cache/remote/fetch.h"
#include "disk.h"
#include "memory_bucket.h"
#include "refusal.h"

namespace reprise::remote {
namespace {

using disk::Disk;
using disk::TierResult;

class RemoteTier : public testing::Test {
protected:
    /// A server with no disk.
    Disk server(const kv::KvSpec& shape = dense_shape()) {
        return {home, shape, {}, "model", [&](kv::KvPool& memory) {
                    return make_tier(MemoryBucket::link(remote), memory);
                }};
    }

    TempDir home;
    MemoryRemote remote;
    Tokens text = random_tokens(300, 1);
};

TEST_F(RemoteTier, AnotherServerFindsEveryPrefixToTheTokenButNoOtherTenant) {
    server().save(text);
    Disk other = server();
    for (const size_t length : {1, 63, 64, 65, 256, 299, 300})
        EXPECT_EQ(other.resume(head(text, length) + Tokens{0}), length);
    EXPECT_TRUE(other.search(text).is_remote);
    EXPECT_EQ(other.search(head(text, 70) + Tokens{0}).continuation.at(0), text[70]);
    EXPECT_FALSE(other.search({.scope = {"other"}, .tokens = text, .limit = 300}).prefix);
}

TEST_F(RemoteTier, ResumesAtCheckpointsNearTheMatchOrAtALandmark) {
    const Tokens longer = random_tokens(3000, 2);
    server(hybrid_shape()).save(longer, {1, 64, 99, 2500, 3000});
    Disk other = server(hybrid_shape());
    for (const size_t position : {1, 64, 99, 2500, 3000})
        EXPECT_EQ(other.resume(head(longer, position) + Tokens{0}), position);
    EXPECT_EQ(other.resume(head(longer, 2999)), 2500);
    const TierResult far = other.search(
        {.scope = {"default"}, .tokens = head(longer, 2000), .limit = 2000, .checkpoint_hints = {99}});
    EXPECT_EQ(far.prefix.value_or(kv::Prefix()).length, 99);
}

TEST_F(RemoteTier, ALookUpTakesAFewRoundTripsHoweverLongThePrompt) {
    const Tokens known = random_tokens(70'001, 2);
    server().save(known);
    Disk other = server();
    remote.round_trips = 0;
    EXPECT_EQ(other.resume(known + Tokens(30'000)), known.size());
    EXPECT_LE(remote.round_trips, 5);
    remote.round_trips = 0;
    EXPECT_EQ(other.resume(Tokens(100'000)), 0);
    EXPECT_LE(remote.round_trips, 2);
}

TEST_F(RemoteTier, UploadsOnlyWhatItLacksAndFillsItAgainWhenEmptied) {
    Disk first = server();
    const kv::Snapshot snapshot = marked_snapshot(first.memory, text);
    first.save(snapshot);
    EXPECT_EQ(remote.uploads, 5);
    server().save(head(text, 290));
    EXPECT_EQ(remote.uploads, 5);

    remote.objects.clear();
    first.disk_cache.save(snapshot, 299);
    first.disk_cache.flush();
    EXPECT_EQ(server().resume(text), 300);
}

TEST_F(RemoteTier, AnyDamagedOrLostObjectCostsOnlyReuseAndHeals) {
    Disk disk = server(hybrid_shape());
    disk.save(text, {300});
    const auto sound = remote.objects;
    ASSERT_EQ(sound.size(), 6);
    for (const auto& [name, bytes] : sound) {
        const auto& other_object = (name == sound.begin()->first ? *sound.rbegin() : *sound.begin()).second;
        std::vector<std::byte> flipped = bytes;
        flipped[flipped.size() / 2] ^= std::byte{1};
        for (const auto& damaged : {flipped, other_object, std::vector<std::byte>()}) {
            remote.objects[name] = damaged;
            const TierResult found = disk.search(text);
            EXPECT_FALSE(found.prefix);
            EXPECT_TRUE(found.met_damage);
            disk.save(text, {300});
            ASSERT_EQ(disk.resume(text), 300);
        }
        remote.objects.erase(name);
        EXPECT_EQ(disk.resume(text), 0);
        disk.save(text, {300});
        ASSERT_EQ(disk.resume(text), 300);
    }
}

TEST_F(RemoteTier, IsSkippedOnlyWherePrefillWasMeasuredToBeFaster) {
    kv::KvPool memory(dense_shape(1024));
    const std::shared_ptr<RemoteStore> link = MemoryBucket::link(remote);
    const auto tier = make_tier(link, memory);
    tier->save({}, marked_snapshot(memory, text), 0);
    tier->flush(Clock::now() + std::chrono::minutes(1));

    const auto is_fetched = [&](double seconds_per_token) {
        Bandwidths bandwidths;
        bandwidths.bytes.record(1e6, Clock::now() - std::chrono::seconds(1));  // So the 2.6 MB take 2.6 s.
        const disk::PrefixQuery search{.tokens = text, .limit = 300, .seconds_per_token = seconds_per_token};
        return fetch_prefix(*link, bandwidths, {}, search, memory, {}).prefix.has_value();
    };
    EXPECT_FALSE(is_fetched(0.001));
    EXPECT_TRUE(is_fetched(0.1));
    EXPECT_TRUE(is_fetched(0));
}

TEST_F(RemoteTier, ErasingASequenceLeavesWhatAnotherShares) {
    Disk disk = server();
    const Tokens sibling = head(text, 100) + random_tokens(100, 2);
    disk.save(text);
    disk.save(sibling);
    disk.disk_cache.erase({"default"}, text, 0);
    disk.disk_cache.flush();
    EXPECT_EQ(disk.resume(text), 100);
    EXPECT_EQ(disk.resume(sibling), 200);
}

TEST(RemoteUrl, IsRefusedWithoutBeingShown) {
    for (const char* url :
         {"http://secret@host", "redis://:secret@host/x", "redis://:secret@", "redis://h?secret",
          "redis://h?ssl_password=secret", "rediss://h?secret=1", "rediss://h?ssl_certfile=/secret",
          "rediss://h?ssl_keyfile=/", "s3://id:secret@bucket", "s3://", "s3://bucket/../secret"}) {
        EXPECT_THAT([&] { open_bucket(url); },
                    testing::ThrowsMessage<Error>(testing::AllOf(testing::HasSubstr("must"),
                                                                 testing::Not(testing::HasSubstr("secret")))))
            << url;
    }
    for (const char* url :
         {"redis://host", "rediss://user:p%40ss@[::1]:1/3", "s3://bucket", "s3://a.b/c d/e/"})
        EXPECT_NO_THROW(open_bucket(url)) << url;
}

}  // namespace
}  // namespace reprise::remote
