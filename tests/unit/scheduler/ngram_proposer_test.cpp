#include "scheduler/speculative/ngram_proposer.h"

#include <gtest/gtest.h>

namespace reprise::scheduler {
namespace {

TEST(LookUp, GuessesWhatFollowedTheSameTokensBefore) {
    const Tokens text{1, 2, 3, 4, 5, 6, 9, 1, 2};
    EXPECT_EQ(look_up(text, {.match = 2}, 3), (Tokens{3, 4, 5}));
    EXPECT_EQ(look_up(text, {.match = 3}, 3), Tokens());
    EXPECT_EQ(look_up(Tokens{1}, {.match = 1}, 3), Tokens());
    EXPECT_EQ(look_up({}, {.match = 1}, 3), Tokens());
}

TEST(LookUp, PrefersTheLongestMatchAndThenTheLatest) {
    EXPECT_EQ(look_up(Tokens{7, 1, 2, 3, 8, 1, 2, 4, 7, 1, 2}, {.match = 2}, 1), Tokens{3});
    EXPECT_EQ(look_up(Tokens{7, 1, 2, 3, 8, 1, 2, 4, 9, 1, 2}, {.match = 2}, 1), Tokens{4});
}

TEST(LookUp, WantsEnoughHits) {
    const Tokens text{1, 2, 3, 1, 2, 3, 4, 1, 2};
    EXPECT_EQ(look_up(text, {.match = 2, .hits = 2}, 1), Tokens{3});
    EXPECT_EQ(look_up(text, {.match = 2, .hits = 3}, 1), Tokens());
}

TEST(LookUp, TakesAMatchNearTheEndToRepeat) {
    EXPECT_EQ(look_up(Tokens{1, 2, 1, 2}, {.match = 2}, 5), (Tokens{1, 2, 1, 2, 1}));
}

}  // namespace
}  // namespace reprise::scheduler
