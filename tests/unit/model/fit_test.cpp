#include "model/fit.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>
#include <random>
#include <ranges>

#include "base/os/machine.h"

namespace reprise::model {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::Ge;
using testing::Le;

constexpr uint64_t kGiB = 1024 * kMiB;

/// A model on fake devices. By default it is much like Llama 3.1 8B in 4 bits.
struct FakeModel {
    size_t blocks = 32;
    uint64_t block_bytes = 128 * kMiB;
    uint64_t expert_bytes = 0;  ///< More in each block.
    uint64_t output_bytes = 400 * kMiB;
    uint64_t cell_bytes = 4096;  ///< In each block.
    uint64_t compute_bytes = 256 * kMiB;
    size_t trained = 131072;
    mutable std::vector<LayerSplit> seen;  ///< Each takes a load, which is the slow part.

    [[nodiscard]] MemoryUse use(const Fit& fit, size_t gpus) const {
        const LayerSplit& split = fit.split;
        if (!std::ranges::contains(seen, split)) seen.push_back(split);
        MemoryUse bytes(gpus + 1);
        if (split.layers == 0) return bytes;
        std::vector<double> ends(split.shares.size());
        std::partial_sum(split.shares.begin(), split.shares.end(), ends.begin());
        const size_t first = blocks + 1 - split.layers;
        bytes.back() = first * cell_bytes * fit.context;
        for (size_t layer = first; layer <= blocks; ++layer) {
            const double at =
                static_cast<double>(layer - first) * ends.back() / static_cast<double>(split.layers);
            uint64_t& gpu = bytes.at(static_cast<size_t>(std::ranges::upper_bound(ends, at) - ends.begin()));
            if (gpu == 0) gpu = compute_bytes;
            gpu += layer == blocks ? output_bytes
                                   : block_bytes + cell_bytes * fit.context +
                                         (layer < split.cpu_experts ? 0 : expert_bytes);
        }
        return bytes;
    }

    [[nodiscard]] FitProblem problem(const std::vector<uint64_t>& free) const {
        FitProblem made{.other_rooms = {16 * kGiB},
                        .layers = blocks + 1,
                        .min_layers = blocks / 4,
                        .moves_experts = expert_bytes > 0,
                        .prefers_one_gpu = true,
                        .min_context = 4096,
                        .wanted_context = trained,
                        .max_context = 4 * trained};
        for (const uint64_t bytes : free) made.gpus.push_back({.free = bytes, .margin = kGiB});
        return made;
    }

    [[nodiscard]] Fit fit(const FitProblem& problem) const {
        return choose_fit(problem, [&](const Fit& tried) { return use(tried, problem.gpus.size()); });
    }

    [[nodiscard]] bool fits(const Fit& fit, const FitProblem& problem) const {
        const MemoryUse bytes = use(fit, problem.gpus.size());
        return std::ranges::equal(problem.gpus, bytes | std::views::take(problem.gpus.size()),
                                  [](auto gpu, uint64_t used) { return used <= gpu.room(); });
    }
};

FakeModel with_experts() {
    return {.blocks = 48, .block_bytes = 16 * kMiB, .expert_bytes = 350 * kMiB, .cell_bytes = 2048};
}

FitProblem with_context(FitProblem problem, size_t context) {
    problem.min_context = problem.wanted_context = problem.max_context = context;
    return problem;
}

TEST(Fit, ShortensTheContextBeforeItMovesAnyWeight) {
    const FakeModel model;
    const Fit fit = model.fit(model.problem({8 * kGiB}));
    EXPECT_EQ(fit.split.layers, 33);
    EXPECT_EQ(fit.context, 19200);  // 7168 MiB of room, less 4752, at 8 cells to the MiB, in steps of 256.
    EXPECT_EQ(model.seen.size(), 1);
}

TEST(Fit, GoesPastTheTrainedContextOnlyWithHalfOfWhatIsLeft) {
    const FakeModel model;
    EXPECT_EQ(model.fit(model.problem({24 * kGiB})).context, model.trained);
    EXPECT_THAT(model.fit(model.problem({80 * kGiB})).context, AllOf(Ge(300'000), Le(310'000)));
    EXPECT_EQ(model.fit(model.problem({200 * kGiB})).context, 4 * model.trained);
}

TEST(Fit, MovesLayersOnceTheContextIsAtItsLeast) {
    const FakeModel model;
    const FitProblem problem = model.problem({4 * kGiB});
    const Fit fit = model.fit(problem);
    EXPECT_EQ(fit.split.layers, 17);
    EXPECT_THAT(fit.context, AllOf(Ge(4096), Le(8192)));
    EXPECT_TRUE(model.fits(fit, problem));
}

TEST(Fit, MovesExpertsBeforeLayers) {
    const FakeModel model = with_experts();
    const Fit roomy = model.fit(model.problem({12 * kGiB}));
    EXPECT_EQ(roomy.split.layers, 49);
    EXPECT_EQ(roomy.split.cpu_experts, 21);
    const Fit tight = model.fit(model.problem({2 * kGiB}));
    EXPECT_EQ(tight.split.layers, 16);
    EXPECT_EQ(tight.split.cpu_experts, 48);
}

TEST(Fit, TakesTheCpuWithItsWholeContextUnlessAGpuHoldsEnoughOrIsAskedFor) {
    const FakeModel model;
    FitProblem problem = model.problem({2 * kGiB});
    EXPECT_EQ(model.fit(problem), Fit{.context = model.trained});
    problem.min_layers = 1;
    EXPECT_EQ(model.fit(problem).split.layers, 3);
    problem.gpus.front().free = kGiB / 2;
    EXPECT_EQ(model.fit(problem).split.layers, 0);
}

TEST(Fit, FitsTheLayersAroundAChosenContext) {
    const FakeModel model;
    const Fit fit = model.fit(with_context(model.problem({8 * kGiB}), 65537));
    EXPECT_EQ(fit.context, 65537);
    EXPECT_EQ(fit.split.layers, 17);
}

TEST(Fit, FitsTheContextAroundChosenLayersAndToTheHost) {
    const FakeModel model;
    FitProblem problem = model.problem({8 * kGiB});
    problem.gpu_layers = 17;
    EXPECT_EQ(model.fit(problem), (Fit{.split = {.layers = 17, .shares = {17}}, .context = 71424}));
    problem.other_rooms = {kGiB};
    EXPECT_EQ(model.fit(problem).context, 16384);
    problem.gpus.front().free = kGiB;
    EXPECT_EQ(model.fit(problem), (Fit{.split = {.layers = 17, .shares = {17}}, .context = 4096}));
}

TEST(Fit, TakesExpertsFromChosenLayersOnlyIfTheyCannotBeAllocated) {
    const FakeModel model = with_experts();
    FitProblem problem = model.problem({19 * kGiB});
    EXPECT_GT(model.fit(problem).split.cpu_experts, 0);
    problem.gpu_layers = 49;
    EXPECT_EQ(model.fit(problem).split.cpu_experts, 0);
    problem.gpus.front().free = 12 * kGiB;
    EXPECT_EQ(model.fit(problem).split.cpu_experts, 21);
}

TEST(Fit, AddsASecondGpuOnlyForRoom) {
    const FakeModel model;
    FitProblem problem = model.problem({12 * kGiB, 24 * kGiB});
    EXPECT_THAT(model.fit(problem).split.shares, ElementsAre(0, 33));
    problem.prefers_one_gpu = false;
    EXPECT_THAT(model.fit(problem).split.shares, ElementsAre(11, 22));

    const Fit both = model.fit(model.problem({8 * kGiB, 8 * kGiB}));
    EXPECT_THAT(both.split.shares, ElementsAre(16, 17));
    EXPECT_EQ(both.context, 71424);
}

TEST(Fit, KeepsChosenShares) {
    const FakeModel model;
    FitProblem problem = model.problem({4 * kGiB, 24 * kGiB});
    problem.prefers_one_gpu = false;
    problem.shares = {3, 1};
    const Fit fit = model.fit(problem);
    EXPECT_THAT(fit.split.shares, ElementsAre(3, 1));
    EXPECT_EQ(fit.split.layers, 25);
}

TEST(Fit, KeepsTheLastSplitUntilItNoLongerFitsOrMuchMoreWould) {
    const FakeModel model;
    const Fit first = model.fit(model.problem({4 * kGiB}));
    const auto again = [&](uint64_t free_mib) {
        FitProblem problem = model.problem({free_mib * kMiB});
        EXPECT_NE(model.fit(problem).split, first.split);
        problem.previous = first;
        return model.fit(problem);
    };
    EXPECT_EQ(again(3900), first);
    EXPECT_EQ(again(4400).split, first.split);
    EXPECT_LT(again(3500).split.layers, first.split.layers);
    EXPECT_GT(again(5000).split.layers, first.split.layers);
}

TEST(Fit, KeepsTheLastSplitUnderAnotherContext) {
    const FakeModel model;
    FitProblem problem = with_context(model.problem({4 * kGiB}), 1024);
    const Fit first = model.fit(model.problem({4 * kGiB}));
    EXPECT_NE(model.fit(problem).split, first.split);
    problem.previous = first;
    EXPECT_EQ(model.fit(problem), (Fit{.split = first.split, .context = 1024}));
}

TEST(Fit, LeavesTheLastGpuIfAnotherHasFarMoreContext) {
    const FakeModel model;
    FitProblem problem = model.problem({23 * kGiB, 24 * kGiB});
    problem.previous = model.fit(model.problem({24 * kGiB, 23 * kGiB}));
    EXPECT_THAT(model.fit(problem).split.shares, ElementsAre(33, 0));
    problem.gpus.front().free = 7 * kGiB;
    EXPECT_THAT(model.fit(problem).split.shares, ElementsAre(0, 33));
}

TEST(Fit, ShrinksAfterEachFailedAllocationDownToTheCpu) {
    const FakeModel model;
    FitProblem problem = model.problem({24 * kGiB});
    std::vector<size_t> layers;
    for (Fit fit = model.fit(problem); fit.split.layers > 0 && layers.size() < 20; fit = model.fit(problem)) {
        layers.push_back(fit.split.layers);
        problem = with_less_memory(problem, model.use(fit, 1));
    }
    EXPECT_THAT(layers, ElementsAre(33, 33, 33, 33, 25, 15, 9));
    EXPECT_EQ(model.fit(problem).context, model.trained);
}

TEST(Fit, FitsAnySetOfGpusWithLittleWasteAndFewLoads) {
    std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
    for (int trial = 0; trial < 300; ++trial) {
        const FakeModel model =
            trial % 2 == 0 ? with_experts() : FakeModel{.blocks = 80, .block_bytes = 500 * kMiB};
        std::vector<uint64_t> free(1 + random() % 4);
        for (uint64_t& bytes : free) bytes = random() % 16384 * kMiB;
        const FitProblem problem = model.problem(free);
        const Fit fit = model.fit(problem);
        SCOPED_TRACE(testing::PrintToString(free));
        EXPECT_LE(model.seen.size(), 40);
        ASSERT_TRUE(model.fits(fit, problem));
        if (fit.split.layers == 0 || (fit.split.layers == problem.layers && fit.split.cpu_experts == 0))
            continue;

        // No GPU need waste more than a layer, or what it takes to be used at all.
        const MemoryUse use = model.use({.split = fit.split, .context = 4096}, free.size());
        uint64_t waste = 0;
        for (size_t gpu = 0; gpu < free.size(); ++gpu) waste += problem.gpus[gpu].room() - use[gpu];
        EXPECT_LE(waste,
                  free.size() * (model.block_bytes + model.expert_bytes + 16 * kMiB + model.compute_bytes));
    }
}

}  // namespace
}  // namespace reprise::model
