#include "scheduler/speculative/ngram_proposer.h"

#include <gtest/gtest.h>

#include <numeric>

#include "scheduler/speculative/draft_price.h"

namespace reprise::scheduler {
namespace {

Tokens find_continuation(TokenSpan text, const NgramOptions& options, size_t count) {
    const std::optional<NgramMatch> match = find_match(text, options);
    return match ? match->continuation(text, count) : Tokens();
}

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

constexpr double kCheap = DraftPrice::kUsual;

/// 200 different tokens, and then the first `length` of them again.
Tokens quoting(size_t length) {
    Tokens text(200);
    std::ranges::iota(text, 1);
    text.append_range(Tokens(text.begin(), text.begin() + static_cast<ptrdiff_t>(length)));
    return text;
}

TEST(NgramProposer, UsesOnlyEnabledVariants) {
    const Tokens text{1, 2, 3, 1, 2};
    EXPECT_EQ(NgramProposer().propose(text, std::array{NgramOptions{.ngram_size = 2}}, 1, kCheap), Tokens());
    EXPECT_EQ(NgramProposer().propose(text, kBigrams, 1, kCheap), Tokens{3});
}

TEST(NgramProposer, DraftsAreLongerAfterALongMatchAndAtALowPrice) {
    const auto length = [](size_t match, double price) {
        return NgramProposer().propose(quoting(match), kBigrams, 100, price).size();
    };
    EXPECT_EQ(length(4, kCheap), 4);
    EXPECT_EQ(length(30, kCheap), 30);
    EXPECT_EQ(length(30, 0.6), 5);
    EXPECT_EQ(length(4, 0.6), 0);
    EXPECT_EQ(length(60, 1), 0);
}

TEST(NgramProposer, AQuotationOfAHundredTokensTakesFewSteps) {
    NgramProposer proposer;
    size_t steps = 0;
    for (size_t length = 1; length < 100; ++steps) {
        const size_t drafted = proposer.propose(quoting(length), kBigrams, 100, kCheap).size();
        if (drafted > 0) proposer.record_acceptance(drafted, drafted);
        length += drafted + 1;
    }
    EXPECT_LE(steps, 6);
}

TEST(NgramProposer, StopsAfterRejectionsAndStartsAgainOnceItsPredictionsHold) {
    NgramProposer proposer;
    size_t wasted = 0;
    for (int i = 0; i < 50; ++i) {
        Tokens text = quoting(2);
        text.insert(text.begin(), 3 * static_cast<size_t>(i), 0);
        const size_t drafted = proposer.propose(text, kBigrams, 100, 2 * kCheap).size();
        if (drafted > 0) proposer.record_acceptance(drafted, 0);
        wasted += drafted;
    }
    EXPECT_LE(wasted, 3);
    size_t length = 2;
    while (proposer.propose(quoting(length), kBigrams, 100, 2 * kCheap).empty()) ++length;
    EXPECT_LE(length, 6);
}

TEST(DraftPrice, FollowsTheMeasuredStepsOfEachSizeOfCrowd) {
    DraftPrice price;
    EXPECT_EQ(price.of(1), DraftPrice::kUsual);
    EXPECT_GT(price.of(16), 0.6);
    for (int i = 0; i < 20; ++i) {
        price.record(1, 1, 0.010);
        price.record(1, 11, 0.060);
        price.record(4, 4, 0.040);
        price.record(4, 24, 0.240);
    }
    EXPECT_NEAR(price.of(1), 0.5, 0.03);
    EXPECT_NEAR(price.of(4), 1, 0.03);
}

TEST(DraftPrice, AStallDoesNotStopDraftsAndIsForgotten) {
    DraftPrice price;
    price.record(1, 1, 0.010);
    price.record(1, 5, 1);
    EXPECT_GT(price.of(1), DraftPrice::kUsual);
    EXPECT_FALSE(NgramProposer().propose(quoting(8), kBigrams, 100, price.of(1)).empty());
    for (int i = 0; i < 400; ++i) price.record(1, 1, 0.010);
    EXPECT_NEAR(price.of(1), DraftPrice::kUsual, 0.01);
}

}  // namespace
}  // namespace reprise::scheduler
