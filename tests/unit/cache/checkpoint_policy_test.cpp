#include "cache/checkpoint_policy.h"

#include <gtest/gtest.h>

#include "marked_state.h"

namespace reprise::cache {
namespace {

TEST(PinPoint, IsTheWholeCommonPrefixOfPromptsThatBothGoOn) {
    std::mt19937 random(1);
    const auto binary = [&] {
        Tokens tokens(random() % 8);
        for (Token& token : tokens) token = static_cast<Token>(random() % 2);
        return tokens;
    };
    int pins = 0;
    for (int round = 0; round < 5000; ++round) {
        const Tokens a = binary();
        const Tokens b = binary();
        const size_t pin = pin_point(a, b, 0, 0).value_or(0);
        ASSERT_EQ(pin_point(a, b, 0, 0), pin_point(b, a, 0, 0));
        if (pin == 0) continue;
        ++pins;
        ASSERT_LT(pin, std::min(a.size(), b.size()));
        ASSERT_EQ(head(a, pin), head(b, pin));
        ASSERT_NE(a[pin], b[pin]);
    }
    EXPECT_GT(pins, 500);
}

TEST(PinPoint, IsNoneForASharedEndingAnEqualPromptOrAPrefix) {
    const Tokens text = random_tokens(300, 1);
    EXPECT_EQ(pin_point(text + Tokens{1}, text + Tokens{2}, 0, 0), 300);
    EXPECT_EQ(pin_point(Tokens{1} + text, Tokens{2} + text, 0, 0), std::nullopt);
    EXPECT_EQ(pin_point(text, text, 0, 0), std::nullopt);
    EXPECT_EQ(pin_point(text, head(text, 200), 0, 0), std::nullopt);
    EXPECT_EQ(pin_point(head(text, 200), text, 0, 0), std::nullopt);
}

TEST(PinPoint, NeedsTheMinimumGain) {
    for (const size_t resume : {0, 50}) {
        for (const size_t gain : {0, 1, 127, 128, 129}) {
            for (const size_t minimum : {0, 1, 127, 128, 129}) {
                const Tokens shared = random_tokens(resume + gain, 2);
                EXPECT_EQ(pin_point(shared + Tokens{1, 5}, shared + Tokens{2, 5}, resume, minimum),
                          gain > 0 && gain >= minimum ? std::optional(resume + gain) : std::nullopt)
                    << gain << " of " << minimum;
            }
        }
    }
}

TEST(CheckpointStep, WidensUntilPagesOutweighCheckpoints) {
    EXPECT_EQ(checkpoint_step(dense_shape(), 512), 1);
    EXPECT_EQ(checkpoint_step(hybrid_shape(), 512), 512);
    EXPECT_EQ(checkpoint_step(hybrid_shape(), 16), 200);
    EXPECT_EQ(checkpoint_step({.full = marked_layout(1), .opaque_bytes = 8000}, 512), 1000);
    EXPECT_EQ(checkpoint_step({.opaque_bytes = 8000}, 512), 512);
}

TEST(CheckpointPlan, CoversWhereLaterRequestsWillDiverge) {
    const std::vector<size_t> starts{100, 700, 1190};
    const std::vector<size_t> documents{602};
    PromptInfo prompt_info{
        .length = 1200, .resume = 100, .message_starts = starts, .document_ends = documents, .step = 512};
    EXPECT_EQ(plan_checkpoints(prompt_info, 32), (std::vector<CheckpointSite>{{512, Priority::interval},
                                                                              {600, Priority::document},
                                                                              {700, Priority::boundary},
                                                                              {1024, Priority::interval},
                                                                              {1190, Priority::newest},
                                                                              {1199, Priority::newest}}));
    prompt_info.pin = 512;
    EXPECT_EQ(plan_checkpoints(prompt_info, 3),
              (std::vector<CheckpointSite>{
                  {512, Priority::pin}, {600, Priority::document}, {1199, Priority::newest}}));
    EXPECT_TRUE(plan_checkpoints(prompt_info, 0).empty());
}

TEST(CheckpointPlan, ThinsIntervalsEvenly) {
    const std::vector<CheckpointSite> plan = plan_checkpoints({.length = 100000, .step = 512}, 32);
    ASSERT_EQ(plan.size(), 32);
    for (size_t i = 1; i < plan.size(); ++i)
        EXPECT_LT(plan[i].position - plan[i - 1].position, 3 * 100000 / 32);
}

}  // namespace
}  // namespace reprise::cache
