#include "engine/streams.h"

#include <gtest/gtest.h>

namespace reprise::engine {
namespace {

TEST(Streams, ShortSequencesGetAStreamForEverySlot) {
    EXPECT_EQ(divide_cells(8192, 4, {.sequences = 1, .longest = 100}), (StreamLayout{4, 2048}));
    EXPECT_EQ(divide_cells(100, 4, {.sequences = 4, .longest = 25}), (StreamLayout{4, 256}));
}

TEST(Streams, ALongSequenceGetsRoomToGrowUpToTheWholeContext) {
    EXPECT_EQ(divide_cells(8192, 4, {.sequences = 1, .longest = 2049}), (StreamLayout{3, 2816}));
    EXPECT_EQ(divide_cells(8192, 4, {.sequences = 1, .longest = 2700}), (StreamLayout{2, 4096}));
    EXPECT_EQ(divide_cells(8192, 4, {.sequences = 1, .longest = 8192}), (StreamLayout{1, 8192}));
}

TEST(Streams, WhatFitsTheContextTakesNoMoreThanItAndThePadding) {
    for (size_t sequences = 1; sequences <= 8; ++sequences) {
        for (size_t longest = 1; sequences * longest <= 5000; longest += 37) {
            const StreamDemand demand{.sequences = sequences, .longest = longest};
            const StreamLayout layout = divide_cells(5000, 8, demand);
            EXPECT_TRUE(demand.fits(layout));
            EXPECT_LT(layout.streams * layout.cells, 5000 + layout.streams * 256);
        }
    }
}

class Residents : public testing::Test {
public:
    static kv::Prefix prefix_of(size_t pages) {
        kv::Prefix prefix{.length = pages * kv::kPageTokens};
        for (; pages > 0; --pages) prefix.pages.push_back(std::make_shared<std::byte>());
        return prefix;
    }

    static Stream resident(const kv::Prefix& prefix, uint64_t closed_at) {
        return {.closed_at = closed_at,
                .length = prefix.length,
                .pages = {std::from_range, prefix.pages},
                .synced = prefix.length};
    }

    static kv::Prefix start_of(kv::Prefix prefix, size_t length) {
        prefix.length = length;
        return prefix;
    }

    kv::Prefix a = prefix_of(8);
    kv::Prefix b = prefix_of(8);
    std::vector<Stream> streams{resident(a, 2), resident(b, 1), Stream()};
};

TEST_F(Residents, AFollowUpReturnsToItsStream) {
    EXPECT_EQ(choose_stream(streams, a), streams.data());
    EXPECT_EQ(choose_stream(streams, start_of(b, 300)), &streams[1]);
}

TEST_F(Residents, AnotherConversationTakesAnEmptyStreamAndThenTheOldest) {
    EXPECT_EQ(choose_stream(streams, start_of(a, 64)), &streams[2]);
    streams[2].slot = 0;
    EXPECT_EQ(choose_stream(streams, start_of(a, 64)), &streams[1]);
    streams[1].slot = 1;
    streams[0].slot = 2;
    EXPECT_EQ(choose_stream(streams, a), nullptr);
}

TEST_F(Residents, OnlyWhatWasCachedFromAStreamCountsAsInIt) {
    EXPECT_TRUE(streams[0].holds(a));
    EXPECT_FALSE(streams[0].holds(b));
    streams[0].synced -= 1;
    EXPECT_FALSE(streams[0].holds(a));
}

}  // namespace
}  // namespace reprise::engine
