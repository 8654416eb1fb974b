// The real scheduler and prefix tree on a fake engine and clock, with no thread: a seed decides everything.

#include "scheduler/scheduler.h"

#include <numeric>

#include "scheduler/fake_server.h"

namespace reprise::scheduler {
namespace {

using namespace std::chrono_literals;

class Simulation {
public:
    struct Client {
        Request request;
        std::shared_ptr<EventChannel> channel = std::make_shared<EventChannel>();
        Answer answer;
        bool has_ended = false;
        Time last_token;
        Time::duration longest_gap{};
    };

    Simulation(const kv::KvSpec& shape, const SchedulerOptions& options, unsigned seed = 0,
               const std::optional<kv::KvSpec>& draft_shape = {})
        : engine(shape),
          draft(draft_shape ? std::make_unique<FakeEngine>(*draft_shape) : nullptr),
          random(seed),
          options_(options),
          scheduler_(engine, nullptr, options,
                     {.now = [this] { return Time() + engine.computed.load() * 10ms; },
                      .post = [this](auto callback) { callbacks_.push_back(std::move(callback)); },
                      .publish = [this](const SchedulerStats& now,
                                        const std::vector<Slot>& /*slots*/) { stats = now; }},
                     {.engine = draft.get()}) {}

    Client& submit(const Request& request) {
        Client& client = clients.emplace_back(request);
        scheduler_.enqueue(
            std::make_shared<RequestState>(scheduler_.model_context(), request, client.channel));
        return client;
    }

    /// Callbacks run late and out of order, as a disk's results would.
    bool step() {
        std::ranges::shuffle(callbacks_, random);
        while (!callbacks_.empty() && random() % 3 != 0) {
            callbacks_.back()();
            callbacks_.pop_back();
        }
        const bool is_busy = scheduler_.step();
        for (Client& client : clients) collect(client);
        check_invariants();
        return is_busy || !callbacks_.empty();
    }

    /// The scheduler must never go idle while it has work.
    void run_to_end() {
        for (int steps = 0; step(); ++steps) ASSERT_LT(steps, 100000);
        ASSERT_EQ(stats.active + stats.waiting, 0);
    }

    FakeEngine engine;
    std::unique_ptr<FakeEngine> draft;  ///< Null if there is none.
    std::mt19937 random;
    std::deque<Client> clients;
    SchedulerStats stats;

private:
    void collect(Client& client) {
        while (const std::optional<Event> event = client.channel->receive(0ms)) {
            ASSERT_FALSE(client.has_ended);
            client.has_ended = take(*event, client.answer);
            if (!std::holds_alternative<OutputToken>(*event)) continue;
            const Time now = scheduler_.model_context().now();
            if (client.answer.tokens.size() > 1)
                client.longest_gap = std::max(client.longest_gap, now - client.last_token);
            client.last_token = now;
        }
    }

    void check_invariants() {
        ASSERT_LE(engine.open_sequences(), stats.active);
        ASSERT_LE(engine.tokens_held(), engine.traits().context);
        // Every page is the tree's, within its budget, or one that a request holds or has been promised.
        const auto page_of = [](FakeEngine& model) {
            return model.kv_pool().shape().full.page_bytes() + model.kv_pool().shape().window.page_bytes();
        };
        const size_t page = page_of(engine) + (draft ? page_of(*draft) : 0);
        const size_t per_request = (engine.traits().context / kv::kPageTokens + 1) * page;
        ASSERT_LE(stats.page_bytes, options_.ram_bytes + (stats.active + callbacks_.size()) * per_request);
        if (stats.active + callbacks_.size() > 0) return;
        ASSERT_LE(stats.page_bytes, stats.ram_bytes);
        ASSERT_LE(stats.ram_bytes, options_.ram_bytes);
    }

    SchedulerOptions options_;
    Scheduler scheduler_;
    std::vector<std::move_only_function<void()>> callbacks_;
};

Answer alone(const kv::KvSpec& shape, Request request) {
    Simulation solo(shape, {});
    request.slot.reset();
    solo.submit(request);
    solo.run_to_end();
    return solo.clients[0].answer;
}

/// Requests that share prefixes, come at random times, and sometimes leave.
void send_crowd(Simulation& simulation, unsigned seed, bool speculates) {
    std::mt19937& random = simulation.random;
    std::vector<Tokens> prompts{random_tokens(300, seed)};
    for (int i = 0; i < 30; ++i) {
        const Tokens earlier = prompts[prompts.size() - 1 - random() % std::min<size_t>(prompts.size(), 3)];
        prompts.push_back(head(earlier, random() % std::min<size_t>(earlier.size(), 300)) +
                          random_tokens(1 + random() % 100, random()));
        Request request{.prompt = prompts.back(),
                        .max_tokens = random() % 300,
                        .top_logprobs = 0,
                        .use_cache = random() % 8 != 0};
        if (random() % 5 == 0) request.slot = random() % 3;
        if (random() % 3 == 0) request.shift_after = random() % 100;
        if (seed % 2 == 1 && random() % 2 == 0)
            request.lora[random() % 2] = 0.5F * static_cast<float>(random() % 3);
        request.speculation.ngram_variants[0] = {.is_on = speculates && random() % 2 == 0,
                                                 .ngram_size = 1 + random() % 5};
        request.speculation.draft = {.min_tokens = random() % 3, .max_tokens = random() % 12};
        simulation.submit(request);
        for (size_t steps = random() % 60; steps > 0; --steps) simulation.step();
        if (random() % 6 == 0) simulation.clients[random() % simulation.clients.size()].channel->cancel();
    }
}

/// Compares with a run that has no other requests, no cache and no speculation.
void expect_as_alone(const Simulation::Client& client, FakeEngine& engine) {
    Simulation solo(engine.kv_pool().shape(), {});
    solo.engine.change_traits().context = engine.traits().context;
    solo.engine.choices = engine.choices;
    Request plain = client.request;
    plain.speculation.turn_off();
    std::vector<float>& expected = solo.submit(plain).answer.logprobs;
    solo.run_to_end();
    if (client.channel->cancelled()) {
        expected.resize(std::min(expected.size(), client.answer.logprobs.size()));
    } else {
        ASSERT_TRUE(client.has_ended);
        ASSERT_EQ(client.answer.error, "");
    }
    ASSERT_EQ(client.answer.logprobs, expected);
}

using Scheduling = testing::TestWithParam<kv::KvSpec>;

TEST_P(Scheduling, EveryRequestOfARandomCrowdGetsTheAnswerItWouldAlone) {
    uint64_t preemptions = 0;
    for (unsigned seed = 0; seed < 16; ++seed) {
        SCOPED_TRACE(seed);
        // The later seeds speculate: with n-grams, a draft model of the same shape, and one of another.
        const bool speculates = seed >= 8;
        const size_t choices = speculates ? 3 : 999;
        std::optional<kv::KvSpec> draft;
        if (seed >= 10) draft = seed < 14 ? GetParam() : hybrid_shape();
        Simulation simulation(
            GetParam(),
            {.ram_bytes = seed % 4 * 9000, .checkpoints = {.min_step = 64, .max_on_path = 4, .min_gain = 16}},
            seed, draft);
        simulation.engine.change_traits().context = 512;
        simulation.engine.choices = choices;
        if (simulation.draft) {
            simulation.draft->choices = choices;
            simulation.draft->errs_every = 5;
        }
        send_crowd(simulation, seed, speculates);
        simulation.run_to_end();
        preemptions += simulation.stats.preemptions;
        EXPECT_EQ(simulation.stats.accepted_tokens > 0, speculates);
        EXPECT_EQ(simulation.stats.accepted_tokens < simulation.stats.draft_tokens, speculates);

        for (const Simulation::Client& client : simulation.clients)
            expect_as_alone(client, simulation.engine);
    }
    EXPECT_GT(preemptions, 10);
}

TEST_P(Scheduling, RequestsInFlightComputeTheirCommonPrefixOnce) {
    for (const bool first_leaves : {false, true}) {
        Simulation simulation(GetParam(), {.ram_bytes = kMiB});
        simulation.engine.change_traits().context = 4096;
        for (Token tail = 1; tail <= 8; ++tail)
            simulation.submit(request_for(random_tokens(1000, 1) + Tokens(50, tail)));
        while (simulation.engine.computed < 400) simulation.step();
        if (first_leaves) simulation.clients[0].channel->cancel();
        simulation.run_to_end();
        EXPECT_EQ(simulation.engine.computed, 1000 + (first_leaves ? 7 : 8) * (50 + 4));
        for (const Simulation::Client& client : simulation.clients) {
            if (!client.channel->cancelled()) {
                EXPECT_EQ(client.answer.logprobs, alone(GetParam(), client.request).logprobs);
            }
        }
    }
}

TEST_P(Scheduling, ARequestFindsWhatAnotherCachedDuringItsLookup) {
    Simulation simulation(GetParam(), {.ram_bytes = kMiB});
    simulation.engine.change_traits().context = 4096;
    const Request request = request_for(random_tokens(1000, 1));
    simulation.submit(request);
    while (simulation.engine.computed < 400) simulation.step();
    simulation.clients[0].channel->cancel();
    const Answer& answer = simulation.submit(request).answer;
    simulation.run_to_end();
    EXPECT_EQ(simulation.engine.computed, 1000 + 4);
    EXPECT_EQ(answer.logprobs, alone(GetParam(), request).logprobs);
}

TEST_P(Scheduling, DraftTokensSaveBatchesAndDoNotDependOnTheCache) {
    Simulation simulation(GetParam(), {.ram_bytes = kMiB}, 0, GetParam());
    simulation.draft->errs_every = 10;
    Request request{.prompt = random_tokens(300, 1), .max_tokens = 200, .top_logprobs = 0};
    const Answer& cold = simulation.submit(request).answer;
    simulation.run_to_end();
    EXPECT_EQ(cold.logprobs, alone(GetParam(), request).logprobs);
    EXPECT_LT(simulation.stats.batches, 100);

    const size_t computed_cold = simulation.draft->computed.exchange(0);
    const Answer& warm = simulation.submit(request).answer;
    simulation.run_to_end();
    EXPECT_EQ(simulation.draft->computed, computed_cold - 299);
    EXPECT_EQ(warm.summary.draft_tokens, cold.summary.draft_tokens);
    EXPECT_EQ(warm.summary.accepted_tokens, cold.summary.accepted_tokens);

    // The model's state is cached, and the draft's is not.
    request.prompt = random_tokens(900, 2);
    request.speculation.draft.is_on = false;
    simulation.submit(request);
    simulation.run_to_end();
    request.speculation.draft.is_on = true;
    const Answer& lagging = simulation.submit(request).answer;
    simulation.run_to_end();
    const Answer& level = simulation.submit(request).answer;
    simulation.run_to_end();
    EXPECT_EQ(lagging.summary.computed_tokens, 1);
    EXPECT_EQ(lagging.summary.draft_tokens, level.summary.draft_tokens);
    EXPECT_EQ(lagging.summary.accepted_tokens, level.summary.accepted_tokens);
}

TEST_P(Scheduling, NgramDraftsStopWhenTheyKeepBeingRejected) {
    // Every token has occurred, so a match of one is always found. The fake model goes on at random.
    Simulation simulation(GetParam(), {.ram_bytes = kMiB});
    simulation.engine.change_traits().context = 4096;
    Request request{.prompt = Tokens(simulation.engine.traits().vocabulary - 1), .max_tokens = 200};
    std::ranges::iota(request.prompt, FakeEngine::kPoison + 1);
    request.speculation.ngram_variants[0] = {.is_on = true, .ngram_size = 1};
    const Answer& answer = simulation.submit(request).answer;
    simulation.run_to_end();
    EXPECT_EQ(answer.tokens.size(), 200);
    EXPECT_GT(answer.summary.draft_tokens, 0);
    EXPECT_LT(answer.summary.draft_tokens, 20);
}

TEST_P(Scheduling, AnAnswerThatEndsAfterARejectedDraftIsCachedToItsEnd) {
    Simulation simulation(GetParam(), {.ram_bytes = kMiB}, 0, GetParam());
    simulation.draft->errs_every = 3;
    for (unsigned count = 1; count <= 20; ++count) {
        Request request{.prompt = random_tokens(60, count), .max_tokens = count};
        request.speculation.draft.max_tokens = 8;
        const Answer& answer = simulation.submit(request).answer;
        simulation.run_to_end();
        const Request next = request_for(request.prompt + answer.tokens);
        const Answer& follow_up = simulation.submit(next).answer;
        simulation.run_to_end();
        EXPECT_EQ(follow_up.summary.computed_tokens, 1);
        EXPECT_EQ(follow_up.logprobs, alone(GetParam(), next).logprobs);
    }
}

TEST_P(Scheduling, DraftsInFlightComputeTheirCommonPrefixOnce) {
    Simulation simulation(GetParam(), {.ram_bytes = kMiB}, 0, GetParam());
    simulation.engine.change_traits().context = simulation.draft->change_traits().context = 4096;
    for (Token tail = 1; tail <= 3; ++tail)
        simulation.submit(request_for(random_tokens(1000, 1) + Tokens(50, tail)));
    simulation.run_to_end();
    EXPECT_GT(simulation.draft->computed, 1000);
    EXPECT_LT(simulation.draft->computed, 1300);
}

TEST_P(Scheduling, AFailedDraftModelCostsOnlySpeculation) {
    Simulation simulation(GetParam(), {.ram_bytes = kMiB}, 0, GetParam());
    const Request request{.prompt = random_tokens(100, 1), .max_tokens = 100, .top_logprobs = 0};
    const Answer& answer = simulation.submit(request).answer;
    while (answer.tokens.size() < 20) simulation.step();
    simulation.draft->fails_to_decode = true;
    simulation.run_to_end();
    EXPECT_EQ(answer.logprobs, alone(GetParam(), request).logprobs);
    EXPECT_LT(answer.summary.draft_tokens, 20);

    simulation.draft->fails_to_decode = false;
    const Answer& next = simulation.submit(request).answer;
    simulation.run_to_end();
    EXPECT_GT(next.summary.accepted_tokens, 70);
}

INSTANTIATE_TEST_SUITE_P(, Scheduling, every_shape());

TEST(Scheduler, ASharedPrefixIsHeldOnceAndLeavesRoomForMore) {
    Simulation simulation(dense_shape(), {.ram_bytes = 1});
    for (Token tail = 1; tail <= 3; ++tail)
        simulation.submit({.prompt = random_tokens(1280, 1) + Tokens{tail}, .max_tokens = 50});
    while (simulation.engine.open_sequences() < 3) ASSERT_TRUE(simulation.step());
    EXPECT_EQ(simulation.engine.kv_pool().full().pages_held(), 20 + 3);
    simulation.run_to_end();
    EXPECT_EQ(simulation.stats.preemptions, 0);
}

TEST(Scheduler, ALongPromptStallsAStreamOnlyWithoutContinuousBatching) {
    for (const bool is_continuous : {true, false}) {
        Simulation simulation(dense_shape(), {.continuous_batching = is_continuous});
        simulation.engine.change_traits().batch = 1000;
        const Simulation::Client& stream =
            simulation.submit({.prompt = random_tokens(40, 1), .max_tokens = 100});
        while (stream.answer.tokens.empty()) simulation.step();
        const Simulation::Client& late =
            simulation.submit({.prompt = random_tokens(1500, 2), .max_tokens = 1});
        while (!stream.has_ended) simulation.step();
        EXPECT_LE(stream.longest_gap, 330ms);  // The smallest prefill chunk, at 10 ms a token.
        EXPECT_EQ(late.has_ended, is_continuous);
        simulation.run_to_end();
    }
}

TEST(Scheduler, SetsOfAdaptersTakeTurnsAndNoneStarves) {
    for (const bool is_continuous : {true, false}) {
        Simulation simulation(dense_shape(), {.continuous_batching = is_continuous});
        for (const float scale : {0.0F, 0.5F, 1.0F})
            simulation.submit({.prompt = {1, 2, 3}, .max_tokens = 200, .lora = {{0, scale}}});
        simulation.run_to_end();
        EXPECT_LE(simulation.engine.adapter_changes, 3 * 200 / 20);
        for (const Simulation::Client& client : simulation.clients) {
            EXPECT_EQ(client.answer.tokens.size(), 200);
            EXPECT_EQ(client.longest_gap > AdapterRotation::kTimeSlice, is_continuous);
            EXPECT_LE(client.longest_gap, 2 * AdapterRotation::kTimeSlice + 30ms);
        }
        EXPECT_NE(simulation.clients[0].answer.tokens, simulation.clients[1].answer.tokens);
    }
}

TEST(Scheduler, ARequestTakesTheLowestIdleSlotOrWaitsForItsOwn) {
    Simulation simulation(dense_shape(), {});
    const auto& first = simulation.submit({.prompt = {1}, .max_tokens = 20});
    const auto& choosy = simulation.submit({.prompt = {2}, .max_tokens = 1, .slot = 0});
    const auto& easy = simulation.submit({.prompt = {3}, .max_tokens = 1});
    while (!easy.has_ended) simulation.step();
    EXPECT_FALSE(choosy.has_ended);
    simulation.run_to_end();
    EXPECT_EQ((std::vector{first.answer.summary.slot, choosy.answer.summary.slot, easy.answer.summary.slot}),
              (std::vector<size_t>{0, 0, 1}));
}

}  // namespace
}  // namespace reprise::scheduler
