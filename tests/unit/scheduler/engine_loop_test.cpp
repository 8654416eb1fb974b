#include "scheduler/engine_loop.h"

#include <gtest/gtest.h>

#include <semaphore>

#include "scheduler/fake_server.h"

namespace reprise::scheduler {
namespace {

using cache::MissReason;

class EveryShape : public testing::TestWithParam<kv::KvSpec> {
protected:
    TempDir home;
    Tokens text = random_tokens(340, 1);
};

TEST_P(EveryShape, ComputesOnlyWhatIsNew) {
    Server server(GetParam());
    const Answer first = server.ask(text);
    EXPECT_EQ(first.summary.reason, MissReason::never_seen);
    EXPECT_EQ(server.ask(text).summary.computed_tokens, 1);
    EXPECT_EQ(server.ask(text + first.tokens + Tokens{7}).summary.computed_tokens, 2);
    EXPECT_EQ(server.engine.computed, 340 + 1 + 2 + 3 * 4);
}

TEST_P(EveryShape, KeepsItsWorkAcrossARestartWithAndWithoutRam) {
    for (const uint64_t ram : {uint64_t{0}, kMiB}) {
        const Tokens prompt = random_tokens(200, ram == 0 ? 2 : 3);
        const Tokens answer = Server(GetParam(), {.ram_bytes = ram}, &home).ask(prompt).tokens;
        Server server(GetParam(), {.ram_bytes = ram}, &home);
        const RequestSummary again = server.ask(prompt).summary;
        EXPECT_EQ(again.computed_tokens, 1);
        EXPECT_EQ(again.source, CacheTier::disk);
        EXPECT_EQ(server.ask(prompt + answer).summary.computed_tokens, 1);
    }
}

TEST_P(EveryShape, ARequestWithoutTheCacheNeitherReadsNorWritesIt) {
    Server server(GetParam(), {.ram_bytes = kMiB}, &home);
    Request plain = request_for(text);
    plain.use_cache = false;
    server.run(plain);
    EXPECT_EQ(server.ask(text).summary.reason, MissReason::never_seen);
    EXPECT_EQ(server.run(plain).summary.cached_tokens, 0);
    EXPECT_EQ(server.ask(text).summary.cached_tokens, 339);
}

TEST_P(EveryShape, TenantsShareNothing) {
    Server server(GetParam(), {.ram_bytes = kMiB}, &home);
    server.ask(text);
    Request other = request_for(text);
    other.tenant = "other";
    EXPECT_EQ(server.run(other).summary.matched_tokens, 0);
    EXPECT_EQ(server.run(other).summary.cached_tokens, 339);
}

TEST_P(EveryShape, SaysWhenStateWasEvicted) {
    Server server(GetParam(), {.ram_bytes = 20000});
    server.ask(text);
    EXPECT_EQ(server.ask(text).summary.reason, MissReason::hit);
    for (unsigned seed = 2; seed < 10; ++seed) server.ask(random_tokens(340, seed));
    EXPECT_EQ(server.ask(text).summary.reason, MissReason::evicted);
}

TEST_P(EveryShape, AFailedRestoreCostsOnlyReuse) {
    Server server(GetParam());
    server.ask(text);
    server.engine.fails_to_restore = true;
    EXPECT_EQ(server.ask(text).summary.reason, MissReason::damaged);
    server.engine.fails_to_restore = false;
    EXPECT_EQ(server.ask(text).summary.reason, MissReason::hit);
}

TEST_P(EveryShape, NeverStoresStateThatIsNotFinite) {
    Server server(GetParam(), {.ram_bytes = kMiB}, &home);
    const Tokens poisoned = text + Tokens{FakeEngine::kPoison} + text;
    for (int round = 0; round < 2; ++round)
        EXPECT_EQ(server.run(request_for(poisoned)).error, engine::kNotFinite);
    server.ask(text);
}

TEST_P(EveryShape, ACancelledPrefillStaysCached) {
    Server server(GetParam());
    std::counting_semaphore<> may_decode(2);
    server.engine.before_decode = [&] { may_decode.acquire(); };
    {
        RequestHandle handle = server.scheduler.submit(request_for(text));
        for (int events = 0; events < 3; ++events) ASSERT_TRUE(handle.next(std::chrono::seconds(60)));
    }
    may_decode.release(1000);
    // A request as large as the context starts only once the cancelled one has gone.
    server.run({.prompt = Tokens(2047, 1), .max_tokens = 1, .use_cache = false});
    const size_t read = server.engine.computed - 2047;
    EXPECT_LE(read, 150);
    EXPECT_EQ(server.ask(text).summary.cached_tokens, read);
}

TEST_P(EveryShape, AShiftedContextGoesOnAsItsRemainingTokensWould) {
    Server server(GetParam());
    const Tokens prompt = random_tokens(2040, 1);
    const Answer answer =
        server.run({.prompt = prompt, .max_tokens = 13, .top_logprobs = 0, .shift_after = 48});
    ASSERT_EQ(answer.tokens.size(), 13);
    EXPECT_TRUE(answer.summary.was_shifted);
    Tokens remaining = prompt + head(answer.tokens, 8);
    remaining.erase(remaining.begin() + 48, remaining.begin() + 1048);
    const Answer expected = Server(GetParam(), {}).run(request_for(remaining));
    EXPECT_EQ(std::vector(answer.logprobs.begin() + 8, answer.logprobs.end()), expected.logprobs);
}

TEST_P(EveryShape, ACrowdGetsRightAnswersWithinTheContextAndTheBudget) {
    constexpr uint64_t kRam = 30000;
    Server server(GetParam(),
                  {.ram_bytes = kRam, .checkpoints = {.min_step = 64, .max_on_path = 4, .min_gain = 16}},
                  &home);
    std::mt19937 random(1);
    std::vector<Tokens> prompts{text};
    size_t reused = 0;
    for (int wave = 0; wave < 10; ++wave) {
        std::vector<std::pair<Tokens, RequestHandle>> handles;
        for (int i = 0; i < 8; ++i) {
            const Tokens earlier = prompts[random() % prompts.size()];
            prompts.push_back(head(earlier, random() % earlier.size()) +
                              random_tokens(1 + random() % 700, random()));
            RequestHandle handle = server.scheduler.submit(request_for(prompts.back()));
            if (random() % 5 != 0) handles.emplace_back(prompts.back(), std::move(handle));
        }
        for (auto& [prompt, handle] : handles) {
            const Answer answer = await(handle);
            server.expect_right(answer, prompt);
            reused += answer.summary.cached_tokens;
        }
    }
    server.scheduler.stop();
    server.disk_cache->flush();
    EXPECT_GT(reused, 1000);
    EXPECT_GT(server.engine.max_runs, 1);
    EXPECT_LE(server.engine.kv_pool().bytes_held(), kRam);
}

INSTANTIATE_TEST_SUITE_P(, EveryShape, every_shape());

TEST(EngineLoop, PinsAForkOnceEvenAcrossARestart) {
    const TempDir home;
    const Tokens shared = random_tokens(340, 1);
    const auto prompt = [&](unsigned tail) { return shared + random_tokens(15, tail); };
    const auto alone = [&](unsigned tail) {
        return Server(hybrid_shape(), {.ram_bytes = kMiB}, &home).ask(prompt(tail)).summary;
    };
    EXPECT_EQ(alone(2).pin_at, std::nullopt);
    const RequestSummary b = alone(3);
    EXPECT_EQ(b.reason, MissReason::no_checkpoint);
    EXPECT_EQ(b.pin_at, 340);
    const RequestSummary c = alone(4);
    EXPECT_EQ(c.cached_tokens, 340);
    EXPECT_TRUE(c.resumed_from_pin);
    EXPECT_EQ(c.pin_at, std::nullopt);
    EXPECT_EQ(alone(3).computed_tokens, 1);
}

TEST(EngineLoop, ACheckpointThatCannotBeTakenCostsOnlyReuse) {
    Server server(hybrid_shape());
    const Tokens text = random_tokens(600, 1);
    server.engine.fails_to_checkpoint = true;
    server.ask(text);
    server.engine.fails_to_checkpoint = false;
    EXPECT_EQ(server.ask(text).summary.reason, MissReason::no_checkpoint);
    EXPECT_EQ(server.ask(text).summary.cached_tokens, 599);
}

TEST(EngineLoop, AnAnswerEndsWhereTheContextDoes) {
    Server server(dense_shape());
    const Answer answer = server.run({.prompt = Tokens(2045, 1)});
    EXPECT_EQ(answer.tokens.size(), 3);
    EXPECT_EQ(answer.summary.stop, FinishReason::context_full);
    EXPECT_THROW(server.run({.prompt = Tokens(2048, 1)}), ContextOverflow);
    EXPECT_THROW(server.run({.prompt = {1000}}), Error);
    EXPECT_THROW(server.run({}), Error);
}

TEST(EngineLoop, AFullQueueRefusesUntilItHasRoom) {
    Server server(dense_shape(), {.max_waiting = 2});
    std::counting_semaphore<> may_decode(0);
    server.engine.before_decode = [&] { may_decode.acquire(); };
    const Request request{.prompt = {1}, .max_tokens = 1, .slot = 0};
    std::vector<RequestHandle> handles;
    handles.push_back(server.scheduler.submit(request));
    while (server.scheduler.stats().active == 0) std::this_thread::yield();
    for (int i = 0; i < 2; ++i) handles.push_back(server.scheduler.submit(request));
    EXPECT_THROW(server.scheduler.submit(request), Error);
    may_decode.release(10);
    for (RequestHandle& handle : handles) EXPECT_EQ(await(handle).error, "");
    EXPECT_EQ(server.run(request).error, "");
}

TEST(EngineLoop, StoppingEndsRunningAndWaitingRequests) {
    Server server(dense_shape());
    server.engine.before_decode = [] { std::this_thread::sleep_for(std::chrono::milliseconds(20)); };
    RequestHandle running = server.scheduler.submit({.prompt = {1}, .slot = 0});
    RequestHandle waiting = server.scheduler.submit({.prompt = {2}, .slot = 0});
    ASSERT_TRUE(running.next(std::chrono::seconds(60)));
    server.scheduler.stop();
    EXPECT_NE(await(running).error, "");
    EXPECT_NE(await(waiting).error, "");
    EXPECT_THROW(server.run({.prompt = {1}}), Error);
}

}  // namespace
}  // namespace reprise::scheduler
