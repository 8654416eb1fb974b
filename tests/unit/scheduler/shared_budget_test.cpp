// The schedulers of several models on one memory budget.

#include <list>

#include "scheduler/simulated_process.h"

namespace reprise::scheduler {
namespace {

kv::KvSpec wide_dense_shape() {
    return {.full = marked_layout(32)};
}

/// Holds one request of 640 tokens, and not two of 450.
uint64_t budget_for_one_long_request() {
    return 640 * wide_dense_shape().full.token_bytes() * 8 / 7 + 96 * 1024;
}

Request long_request(unsigned seed, size_t answer) {
    return {.prompt = random_tokens(450, seed), .max_tokens = answer, .top_logprobs = 0};
}

class SharedBudget : public testing::Test {
protected:
    SchedulerOptions options() {
        return {.ram_bytes = memory->limit(), .memory = memory, .state_bytes = memory->limit()};
    }

    std::shared_ptr<MemoryBudget> memory = std::make_shared<MemoryBudget>(budget_for_one_long_request());
};

TEST_F(SharedBudget, AModelsContextDoesNotDependOnWhatAnotherHolds) {
    Server first(wide_dense_shape(), options());
    first.ask(random_tokens(450, 1));
    ASSERT_GT(memory->used(), memory->limit() / 3);
    const Server second(wide_dense_shape(), options());
    EXPECT_EQ(second.scheduler.properties().context, first.scheduler.properties().context);
}

TEST_F(SharedBudget, IdleStateStaysUntilAnotherModelsRequestNeedsItsRoom) {
    Server idle(wide_dense_shape(), options());
    Server busy(wide_dense_shape(), options());
    const Tokens kept = random_tokens(450, 1);
    idle.ask(kept);
    busy.ask(random_tokens(20, 2));
    EXPECT_EQ(idle.ask(kept).summary.cached_tokens, kept.size() - 1);
    // The request would otherwise be over before the other model's thread has had a turn.
    busy.engine.before_decode = [&] { idle.scheduler.outline("default"); };
    EXPECT_EQ(busy.run(long_request(3, 150)).tokens.size(), 150);
    EXPECT_LT(idle.ask(kept).summary.cached_tokens, kept.size() - 1);
}

TEST_F(SharedBudget, AShareIsWokenByAnOverdraftAndWhenItsTurnComes) {
    int wakes = 0;
    MemoryBudget::Share first(memory, [] {});
    MemoryBudget::Share second(memory, [&] { ++wakes; });
    second.hold(/*firm_bytes=*/0, /*idle_bytes=*/10);
    first.hold(memory->limit() - 10, 0);
    EXPECT_EQ(wakes, 0);
    first.hold(memory->limit(), 0);
    EXPECT_EQ(wakes, 1);

    first.ask_to_overdraw();
    second.ask_to_overdraw();
    EXPECT_FALSE(second.may_overdraw());
    first.leave_line();
    EXPECT_TRUE(second.may_overdraw());
    EXPECT_EQ(wakes, 2);
    second.leave_line();
}

TEST_F(SharedBudget, RequestsThatEachNeedMostOfTheMemoryAreAllAnswered) {
    // The other models' weights leave less than any of the requests needs.
    const MemoryBudget::Charge weights(memory, memory->limit() / 2);
    std::list<Server> servers;
    std::vector<RequestHandle> handles;
    for (unsigned model = 0; model < 3; ++model) {
        Server& server = servers.emplace_back(wide_dense_shape(), options());
        for (unsigned seed = 0; seed < 3; ++seed)
            handles.push_back(server.scheduler.submit(long_request(seed, 40)));
    }
    for (size_t index = 0; index < handles.size(); ++index) {
        const Answer cold = Server(wide_dense_shape(), {}).run(long_request(index % 3, 40));
        EXPECT_EQ(await(handles[index]).logprobs, cold.logprobs);
    }
}

TEST_F(SharedBudget, ModelsTakeTurnsWithinTheBudgetAndNoneStarves) {
    constexpr size_t kRequests = 4;
    std::mt19937 random(1);
    std::list<SimulatedDisk> disks;
    std::list<SimulatedProcess> models;
    std::vector<std::vector<std::shared_ptr<EventChannel>>> channels;
    for (unsigned model = 0; model < 2; ++model) {
        models.emplace_back(SimulatedProcess::Setup{.shape = wide_dense_shape(),
                                                    .ram_bytes = memory->limit(),
                                                    .disk_bytes = 16 * kMiB,
                                                    .shared_memory = memory},
                            disks.emplace_back(model));
        channels.emplace_back();
        for (unsigned seed = 0; seed < kRequests; ++seed)
            channels.back().push_back(models.back().submit(long_request(seed, 100)));
    }
    std::array<size_t, 2> answered{};
    for (int steps = 0; answered[0] + answered[1] < 2 * kRequests; ++steps) {
        ASSERT_LT(steps, 20000);
        for (auto [model, own, count] : std::views::zip(models, channels, answered)) {
            model.step(random);
            model.finish_writes();
            for (const auto& channel : own) {
                Answer answer;
                while (const std::optional<Event> event = channel->receive({}))
                    count += take(*event, answer) ? 1 : 0;
                ASSERT_EQ(answer.error, "");
            }
        }
        // A model hears of an overdraft between two of its batches.
        const uint64_t batch = 2 * kv::kPageTokens * wide_dense_shape().full.token_bytes();
        ASSERT_LE(models.front().page_bytes() + models.back().page_bytes(), memory->limit() + batch);
        ASSERT_LE(std::ranges::max(answered) - std::ranges::min(answered), 2);
    }
}

}  // namespace
}  // namespace reprise::scheduler
