#include "scheduler/prefill_order.h"

#include <gtest/gtest.h>

#include <vector>

namespace reprise::scheduler {
namespace {

using Prefills = std::vector<PrefillOrder::Prefill>;

/// The turns that each prefill gets, if none ever ends and each turn takes `chunk` whatever it is offered.
std::vector<size_t> count_turns(PrefillOrder& order, const Prefills& ready, size_t chunk, size_t turns) {
    std::vector<size_t> counts(ready.size());
    for (; turns > 0; --turns) {
        const size_t index = order.next(ready, /*budget=*/32);
        order.charge(ready, index, std::min(chunk, ready[index].remaining));
        ++counts[index];
    }
    return counts;
}

TEST(PrefillOrder, SharesHoldWhetherOrNotChunksExceedTheBudget) {
    for (const size_t chunk : {32, 512}) {
        PrefillOrder order;
        const auto turns =
            count_turns(order, {{"a", 9000}, {"a", 5000}, {"a", 1000}, {"b", 8000}}, chunk, 800);
        EXPECT_NEAR(turns[0], 100, 1);
        EXPECT_EQ(turns[1], 0);
        EXPECT_NEAR(turns[2], 300, 1);
        EXPECT_NEAR(turns[3], 400, 1);
    }
}

TEST(PrefillOrder, TheTurnsOfAHitRunInARowBesideLargeChunks) {
    for (const char* tenant : {"a", "b"}) {
        PrefillOrder order;
        count_turns(order, {{"a", 9000}}, 512, 5);
        EXPECT_EQ(count_turns(order, {{"a", 6000}, {tenant, 100}}, 512, 3), (std::vector<size_t>{0, 3}));
    }
}

TEST(PrefillOrder, ATenantSavesNothingUpWhileItIsAway) {
    PrefillOrder order;
    count_turns(order, {{"a", 9000}, {"b", 9000}}, 32, 2);
    count_turns(order, {{"a", 9000}}, 32, 100);
    EXPECT_EQ(count_turns(order, {{"a", 9000}, {"b", 9000}}, 32, 10), (std::vector<size_t>{5, 5}));
}

}  // namespace
}  // namespace reprise::scheduler
