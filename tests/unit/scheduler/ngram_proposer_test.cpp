#include "scheduler/speculative/ngram_proposer.h"

#include <gtest/gtest.h>

namespace reprise::scheduler {
namespace {

TEST(FindContinuation, ReturnsWhatFollowedTheSameTokensBefore) {
    const Tokens text{1, 2, 3, 4, 5, 6, 9, 1, 2};
    EXPECT_EQ(find_continuation(text, {.ngram_size = 2}, 3), (Tokens{3, 4, 5}));
    EXPECT_EQ(find_continuation(text, {.ngram_size = 3}, 3), Tokens());
    EXPECT_EQ(find_continuation(Tokens{1}, {.ngram_size = 1}, 3), Tokens());
    EXPECT_EQ(find_continuation({}, {.ngram_size = 1}, 3), Tokens());
}

TEST(FindContinuation, PrefersTheLongestMatchAndThenTheLatest) {
    EXPECT_EQ(find_continuation(Tokens{7, 1, 2, 3, 8, 1, 2, 4, 7, 1, 2}, {.ngram_size = 2}, 1), Tokens{3});
    EXPECT_EQ(find_continuation(Tokens{7, 1, 2, 3, 8, 1, 2, 4, 9, 1, 2}, {.ngram_size = 2}, 1), Tokens{4});
}

TEST(FindContinuation, WantsEnoughHits) {
    const Tokens text{1, 2, 3, 1, 2, 3, 4, 1, 2};
    EXPECT_EQ(find_continuation(text, {.ngram_size = 2, .min_hits = 2}, 1), Tokens{3});
    EXPECT_EQ(find_continuation(text, {.ngram_size = 2, .min_hits = 3}, 1), Tokens());
}

TEST(FindContinuation, TakesAMatchNearTheEndToRepeat) {
    EXPECT_EQ(find_continuation(Tokens{1, 2, 1, 2}, {.ngram_size = 2}, 5), (Tokens{1, 2, 1, 2, 1}));
}

constexpr std::array kBigrams{NgramOptions{.is_on = true, .ngram_size = 2}};

TEST(NgramProposer, UsesOnlyEnabledVariants) {
    const Tokens text{1, 2, 3, 1, 2};
    EXPECT_EQ(NgramProposer().propose(text, std::array{NgramOptions{.ngram_size = 2}}, 1), Tokens());
    EXPECT_EQ(NgramProposer().propose(text, kBigrams, 1), Tokens{3});
}

TEST(NgramProposer, DraftsGrowWhileAcceptedAndShrinkWhenRejected) {
    const Tokens text{1, 2, 3, 1, 2};
    NgramProposer proposer;
    EXPECT_EQ(proposer.propose(text, kBigrams, 100).size(), 8);
    proposer.record_acceptance(8, 8);
    EXPECT_EQ(proposer.propose(text, kBigrams, 100).size(), 16);
    proposer.record_acceptance(16, 4);
    EXPECT_EQ(proposer.propose(text, kBigrams, 100).size(), 10);
}

TEST(NgramProposer, BacksOffAfterARejectionUntilAPredictionIsCorrect) {
    NgramProposer proposer;
    proposer.record_acceptance(8, 0);
    EXPECT_EQ(proposer.propose(Tokens{1, 2, 3, 1, 2}, kBigrams, 1), Tokens());           // Predicts 3.
    EXPECT_EQ(proposer.propose(Tokens{1, 2, 3, 1, 2, 4, 1, 2}, kBigrams, 1), Tokens());  // Predicts 4.
    EXPECT_EQ(proposer.propose(Tokens{1, 2, 3, 1, 2, 4, 1, 2, 4}, kBigrams, 1), Tokens{1});
}

}  // namespace
}  // namespace reprise::scheduler
