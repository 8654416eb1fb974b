#include "kv/packed_state.h"

#include <gtest/gtest.h>

#include <ranges>

#include "marked_state.h"

namespace reprise::kv {
namespace {

Bytes joined(const PackedState& packed) {
    return {std::from_range, packed.parts() | std::views::join};
}

TEST(PackedState, ACheckpointSurvivesWhereverItsWindowMeetsThePages) {
    KvPool pool(hybrid_shape());
    const Tokens tokens = random_tokens(300, 1);
    const Snapshot snapshot = marked_snapshot(pool, tokens, {1, 64, 99, 128, 163, 200, 300});
    ASSERT_EQ(snapshot.checkpoints.size(), 7);
    for (const auto& [original, priority] : snapshot.checkpoints) {
        const size_t position = original->position;
        const Bytes packed = joined(PackedState(pool.shape(), original));
        EXPECT_EQ(packed.size(), pool.shape().checkpoint_bytes(position));
        const CheckpointRef copy = unpack_checkpoint(pool, position, packed);
        ASSERT_NE(copy, nullptr);
        EXPECT_TRUE(
            is_state_of(pool, {.length = position, .pages = snapshot.pages, .checkpoint = copy}, tokens))
            << position;
    }
}

TEST(PackedState, ACheckpointThatIsCutShortOrUnreadableIsNull) {
    KvPool pool(hybrid_shape());
    const uint64_t window_bytes = pool.shape().checkpoint_bytes(200) - pool.shape().opaque_bytes;
    EXPECT_EQ(unpack_checkpoint(pool, 200, Bytes(window_bytes - 1)), nullptr);
    EXPECT_EQ(unpack_checkpoint(pool, 200, window_bytes, [](auto /*buffers*/) { return false; }), nullptr);
    EXPECT_EQ(pool.bytes_held(), 0);
    EXPECT_NE(unpack_checkpoint(pool, 200, Bytes(window_bytes)), nullptr);
}

TEST(PackedState, WholePagesAreWrittenAndReadInPlace) {
    KvPool pool(dense_shape());
    const Snapshot snapshot = marked_snapshot(pool, random_tokens(150, 1));
    const PackedState packed(pool.shape().full, snapshot.pages, 10, 150);
    ASSERT_EQ(packed.parts().size(), 3);
    EXPECT_EQ(packed.parts()[1].data(), snapshot.pages[1].get());

    PageUnpacker unpacker(pool.full(), 10, 150);
    const std::byte* middle = unpacker.buffers()[1].data();
    EXPECT_EQ(std::move(unpacker).finish().at(1).get(), middle);
}

}  // namespace
}  // namespace reprise::kv
