#include "app/check/plan.h"

#include <gtest/gtest.h>

namespace reprise::check {
namespace {

constexpr Pace kSlow{.prefill = 3, .decode = 0.2};
constexpr Pace kFast{.prefill = 50'000, .decode = 500};

scheduler::EngineProperties engine_with(size_t context, size_t grid) {
    return {.context = context, .total_context = context, .slots = 4, .prefix_grid = grid};
}

TEST(CheckPlan, FitsEveryRequestIntoAnyContext) {
    for (size_t context = kMinContext; context < 2200; ++context) {
        for (const size_t grid : {0, 1, 7, 64, 512, 2048}) {
            for (const Pace& pace : {kSlow, kFast}) {
                const Plan plan = make_plan(engine_with(context, grid), {}, pace);
                const size_t longest =
                    std::max({plan.prompt + plan.answer, plan.fork, plan.crowd_prompt + plan.crowd});
                ASSERT_LT(longest + plan.question + plan.answer, context) << grid;
                ASSERT_GT(plan.cut, 2) << context << ' ' << grid;
                ASSERT_LT(plan.cut, std::min(plan.prompt, plan.fork)) << context << ' ' << grid;
                ASSERT_GE(plan.answer, 2) << context;
            }
        }
    }
}

TEST(CheckPlan, CutsInsideAChunkAndAnswersAcrossTheEndOfOneEvenOnASlowMachine) {
    for (const size_t grid : {16, 64, 100, 512}) {
        for (const Pace& pace : {kSlow, kFast}) {
            const Plan plan = make_plan(engine_with(32768, grid), {}, pace);
            EXPECT_GT(plan.cut, grid);
            EXPECT_NE(plan.cut % grid, 0);
            EXPECT_GT((plan.fork - 1) / grid, plan.cut / grid);
            EXPECT_GT((plan.prompt + plan.answer - 1) / grid, plan.prompt / grid);
            EXPECT_GT(plan.crowd_prompt, grid);
        }
    }
}

TEST(CheckPlan, SizesThePromptByTheSpeedTheWindowAndTheBudgets) {
    scheduler::EngineProperties engine = engine_with(32768, 0);
    EXPECT_LT(make_plan(engine, {}, kSlow).prompt, 200);
    EXPECT_LE(make_plan(engine, {}, kFast).prompt, 4096);

    const kv::KvSpec hybrid{.window_tokens = 6000, .opaque_bytes = 1000};
    engine.checkpoint_step = 64;
    const Plan roomy = make_plan(engine, hybrid, kFast);
    EXPECT_GT(roomy.prompt, hybrid.window_tokens);
    engine.disk_budget = roomy.state_bytes / 2;
    EXPECT_LE(make_plan(engine, hybrid, kFast).state_bytes, engine.disk_budget);
}

}  // namespace
}  // namespace reprise::check
