#include "scheduler/prefix_grid.h"

#include <random>

#include "scheduler/fake_server.h"
#include "scheduler/scheduler.h"

namespace reprise::scheduler {
namespace {

/// A scheduler without a thread, on an engine that rounds by the shape of each call.
class GridServer {
public:
    GridServer(const kv::KvSpec& shape, size_t grid, uint64_t ram_bytes)
        : engine(shape),
          scheduler(engine, nullptr, {.ram_bytes = ram_bytes, .checkpoints = {.min_step = 64, .min_gain = 1}},
                    {.now = [] { return Time(); },
                     .post = [this](auto callback) { callbacks_.push_back(std::move(callback)); },
                     .publish = [](const auto& /*stats*/, const auto& /*slots*/) {}}) {
        engine.rounds_by_shape = true;
        engine::EngineTraits& traits = engine.change_traits();
        traits.prefix_grid = grid;
        traits.min_stream = 1;
        traits.context = 700;
        traits.shares_pages = traits.keeps_all_in_pages = false;
    }

    std::shared_ptr<EventChannel> submit(const Tokens& prompt, size_t max_tokens) {
        Request request = request_for(prompt);
        request.max_tokens = max_tokens;
        auto channel = std::make_shared<EventChannel>();
        scheduler.enqueue(std::make_shared<RequestState>(scheduler.model_context(), request, channel));
        return channel;
    }

    bool step() {
        for (auto& callback : std::exchange(callbacks_, {})) callback();
        return scheduler.step() || !callbacks_.empty();
    }

    /// Stops with the request's last event, before any idle prefill.
    Answer ask(const Tokens& prompt, size_t max_tokens = 3) {
        const std::shared_ptr<EventChannel> channel = submit(prompt, max_tokens);
        for (Answer answer;; step()) {
            while (const std::optional<Event> event = channel->receive({})) {
                if (take(*event, answer)) return answer;
            }
        }
    }

    void run_until_idle() {
        while (step()) {
        }
    }

    FakeEngine engine;
    Scheduler scheduler;

private:
    std::vector<std::move_only_function<void()>> callbacks_;
};

class Grid : public testing::TestWithParam<kv::KvSpec> {
public:
    /// Runs crowds that fork, continue answers, preempt and cancel. Returns how many requests that then ran
    /// alone differed from cold ones.
    size_t count_differences(size_t grid, unsigned seed) {
        std::mt19937 random(seed);
        GridServer server(GetParam(), grid, 100 * kMiB);
        std::vector<Tokens> known{random_tokens(150, seed)};
        size_t differences = 0;
        for (int round = 0; round < 6; ++round) {
            for (int i = 0; i < 4; ++i) {
                Tokens prompt = known[random() % known.size()];
                prompt.resize(std::min<size_t>(prompt.size(), random() % 250));
                prompt.append_range(random_tokens(1 + random() % 60, random()));
                const auto channel = server.submit(known.emplace_back(prompt), random() % 150);
                for (size_t steps = random() % 20; steps > 0; --steps) server.step();
                if (random() % 8 == 0) channel->cancel();
            }
            server.run_until_idle();
            for (int i = 0; i < 3; ++i) {
                Tokens prompt = known[random() % known.size()];
                const Answer answer = server.ask(prompt, 60);
                reused += answer.summary.cached_tokens;
                differences +=
                    answer.logprobs != GridServer(GetParam(), grid, 0).ask(prompt, 60).logprobs ? 1 : 0;
                prompt.append_range(answer.tokens);
                if (prompt.size() < 400) known.push_back(prompt);
                for (size_t steps = random() % 4; steps > 0; --steps) server.step();
            }
        }
        return differences;
    }

    size_t reused = 0;
};

INSTANTIATE_TEST_SUITE_P(Shapes, Grid, every_shape());

TEST_P(Grid, ARequestAloneGetsTheColdAnswerWhateverCameBefore) {
    for (const size_t grid : {1, 16, 50}) {
        for (unsigned seed = 0; seed < 4; ++seed)
            EXPECT_EQ(count_differences(grid, seed), 0) << grid << " " << seed;
    }
    EXPECT_GT(reused, 10000);
    EXPECT_GT(count_differences(0, 0), 0);
}

TEST_P(Grid, AnAnswerIsPrefilledWhenIdleAndGivesWayToARequest) {
    GridServer server(GetParam(), 16, 100 * kMiB);
    Tokens turn = random_tokens(40, 1);
    turn.append_range(server.ask(turn, 100).tokens);
    for (int i = 0; i < 3; ++i) server.step();
    EXPECT_EQ(server.scheduler.model_context().stats.idle_prefills, 1);
    EXPECT_EQ(server.scheduler.model_context().stats.active, 0);

    Request other = request_for({5, 6, 7});
    other.slot = 1;
    server.scheduler.enqueue(std::make_shared<RequestState>(server.scheduler.model_context(), other,
                                                            std::make_shared<EventChannel>()));
    const size_t before = server.engine.computed;
    for (int i = 0; i < 2; ++i) server.step();
    EXPECT_EQ(server.engine.computed, before + 3);

    server.run_until_idle();
    EXPECT_EQ(server.ask(turn).summary.cached_tokens, 128);
}

TEST_P(Grid, AnAnswerIsNotPrefilledOnceTheCacheHasLostItsPrompt) {
    GridServer server(GetParam(), 16, 1);
    server.ask(random_tokens(40, 1), 100);
    const size_t before = server.engine.computed;
    server.run_until_idle();
    EXPECT_EQ(server.engine.computed, before);
}

TEST_P(Grid, EachSequenceTakesAsMuchOfTheContextAsTheLongest) {
    const auto most_at_once = [](size_t longest) {
        GridServer server(GetParam(), 16, 0);
        server.submit(random_tokens(longest, 1), 30);
        server.submit(random_tokens(10, 2), 30);
        server.run_until_idle();
        return server.engine.max_runs.load();
    };
    EXPECT_EQ(most_at_once(300), 2);
    EXPECT_EQ(most_at_once(400), 1);
}

}  // namespace
}  // namespace reprise::scheduler
