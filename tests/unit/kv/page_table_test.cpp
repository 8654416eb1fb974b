#include "kv/page_table.h"

#include <gtest/gtest.h>

#include "marked_state.h"

namespace reprise::kv {
namespace {

TEST(PageLayout, PacksAndUnpacksJustTheCellsAskedFor) {
    PageLayout layout;
    EXPECT_EQ(layout.add({.lines = 3, .cell_bytes = 2}), 0);
    EXPECT_EQ(layout.add({.lines = 1, .cell_bytes = 5}), 6 * kPageTokens);
    Bytes page(layout.page_bytes());
    for (size_t i = 0; i < page.size(); ++i) page[i] = static_cast<std::byte>(1 + i % 251);

    const Cells cells{.begin = 10, .end = 17};
    Bytes packed(7 * 11);
    layout.pack(page.data(), cells, packed);
    Bytes unpacked(page.size());
    layout.unpack(packed, cells, unpacked.data());
    for (size_t i = 0; i < page.size(); ++i) {
        const size_t token = i < 6 * kPageTokens ? i / 2 % kPageTokens : (i - 6 * kPageTokens) / 5;
        ASSERT_EQ(unpacked[i], token >= 10 && token < 17 ? page[i] : std::byte{}) << i;
    }
}

TEST(PageTable, SharesWholePagesAndCopiesAPartOne) {
    KvPool memory(dense_shape());
    const Tokens tokens = random_tokens(200, 1);
    const Snapshot source = marked_snapshot(memory, tokens);
    PageTable table(memory, {.length = 150, .pages = source.pages});
    EXPECT_EQ(table.full()[1], source.pages[1]);
    EXPECT_EQ(memory.full().pages_held(), 5);

    append_mark(memory.shape(), table, 42);
    EXPECT_TRUE(is_state_of(memory, {.length = 200, .pages = source.pages}, tokens));
    const std::vector<Page> pages(std::from_range, table.full());
    EXPECT_TRUE(is_state_of(memory, {.length = 150, .pages = pages}, tokens));
    EXPECT_FALSE(is_state_of(memory, {.length = 151, .pages = pages}, tokens));
}

TEST(PageTable, HoldsOnlyTheWindowHoweverLongItGets) {
    KvPool memory(hybrid_shape());
    {
        PageTable table(memory, {});
        for (size_t i = 0; i < 5000; ++i) {
            append_mark(memory.shape(), table, i);
            ASSERT_LE(memory.window().pages_held(), 3);
        }
    }
    EXPECT_EQ(memory.bytes_held(), 0);
}

TEST(PageTable, ResumesFromACheckpointAtAnyPosition) {
    KvPool memory(hybrid_shape());
    const Tokens tokens = random_tokens(300, 2);
    for (size_t position = 1; position <= tokens.size(); ++position) {
        const Snapshot source = marked_snapshot(memory, tokens, {position});
        ASSERT_TRUE(is_state_of(memory, {position, source.pages, source.checkpoints[0].checkpoint}, tokens))
            << position;
    }
}

TEST(KvSpec, CheckpointsAreEmptyWhenDenseAndStopGrowingPastTheWindow) {
    EXPECT_EQ(dense_shape().checkpoint_bytes(1000), 0);
    EXPECT_LT(hybrid_shape().checkpoint_bytes(50), hybrid_shape().checkpoint_bytes(100));
    EXPECT_EQ(hybrid_shape().checkpoint_bytes(100), hybrid_shape().checkpoint_bytes(100000));
}

}  // namespace
}  // namespace reprise::kv
