#include "scheduler/scheduler.h"

#include <gtest/gtest.h>

#include <semaphore>

#include "core/machine.h"
#include "scheduler/fake_engine.h"
#include "store/archive.h"
#include "temp_dir.h"

namespace reprise::scheduler {
namespace {

using cache::Reason;

struct Answer {
    Tokens tokens;
    std::vector<float> logprobs;
    Summary summary;
    std::string error;
};

Answer await(Job& job) {
    Answer answer;
    while (const std::optional<Event> event = job.next(std::chrono::seconds(60))) {
        if (const auto* piece = std::get_if<Piece>(&*event)) {
            answer.tokens.push_back(piece->chosen.token);
            answer.logprobs.push_back(piece->chosen.logprob);
        } else if (const auto* summary = std::get_if<Summary>(&*event)) {
            answer.summary = *summary;
            return answer;
        } else if (const auto* error = std::get_if<Error>(&*event)) {
            answer.error = error->what();
            return answer;
        }
    }
    ADD_FAILURE() << "the job did not end";
    return answer;
}

Request request_for(const Tokens& prompt) {
    return {.prompt = prompt, .max_tokens = 5, .top_logprobs = 0};
}

struct Server {
    explicit Server(const pages::Shape& shape, const Options& options = {.ram_bytes = 100 * kMiB},
                    const TempDir* home = nullptr)
        : engine(shape),
          archive(home == nullptr ? nullptr
                                  : std::make_unique<store::Archive>(
                                        home->path(), store::DiskLimits{.bytes = 2 * kMiB},
                                        std::span<const std::filesystem::path>(), "fake", engine.memory())),
          scheduler(engine, archive.get(), options) {}

    Answer run(Request request) {
        Job job = scheduler.submit(std::move(request));
        return await(job);
    }

    /// Answers, and checks the answer against that of a server with no cache.
    Answer ask(const Tokens& prompt) {
        Answer answer = run(request_for(prompt));
        expect_right(answer, prompt);
        return answer;
    }

    void expect_right(const Answer& answer, const Tokens& prompt) {
        const Answer cold = Server(engine.memory().shape(), {}).run(request_for(prompt));
        EXPECT_EQ(answer.error, "");
        EXPECT_EQ(answer.tokens, cold.tokens);
        EXPECT_EQ(answer.logprobs, cold.logprobs);
        EXPECT_EQ(answer.summary.cached_tokens + answer.summary.computed_tokens, prompt.size());
    }

    FakeEngine engine;
    std::unique_ptr<store::Archive> archive;
    Scheduler scheduler;
};

class EveryShape : public testing::TestWithParam<pages::Shape> {
protected:
    TempDir home;
    Tokens text = random_tokens(340, 1);
};

TEST_P(EveryShape, ComputesOnlyWhatIsNew) {
    Server server(GetParam());
    const Answer first = server.ask(text);
    EXPECT_EQ(first.summary.reason, Reason::never_seen);
    EXPECT_EQ(server.ask(text).summary.computed_tokens, 1);
    EXPECT_EQ(server.ask(text + first.tokens + Tokens{7}).summary.computed_tokens, 2);
    EXPECT_EQ(server.engine.computed, 340 + 1 + 2 + 3 * 4);
}

TEST_P(EveryShape, KeepsItsWorkAcrossARestartWithAndWithoutRam) {
    for (const uint64_t ram : {uint64_t{0}, kMiB}) {
        const Tokens prompt = random_tokens(200, ram == 0 ? 2 : 3);
        const Tokens answer = Server(GetParam(), {.ram_bytes = ram}, &home).ask(prompt).tokens;
        Server server(GetParam(), {.ram_bytes = ram}, &home);
        const Summary again = server.ask(prompt).summary;
        EXPECT_EQ(again.computed_tokens, 1);
        EXPECT_EQ(again.source, Source::disk);
        EXPECT_EQ(server.ask(prompt + answer).summary.computed_tokens, 1);
    }
}

TEST_P(EveryShape, ARequestWithoutTheCacheNeitherReadsNorWritesIt) {
    Server server(GetParam(), {.ram_bytes = kMiB}, &home);
    Request plain = request_for(text);
    plain.use_cache = false;
    server.run(plain);
    EXPECT_EQ(server.ask(text).summary.reason, Reason::never_seen);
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
    EXPECT_EQ(server.ask(text).summary.reason, Reason::hit);
    for (unsigned seed = 2; seed < 10; ++seed) server.ask(random_tokens(340, seed));
    EXPECT_EQ(server.ask(text).summary.reason, Reason::evicted);
}

TEST_P(EveryShape, AFailedRestoreCostsOnlyReuse) {
    Server server(GetParam());
    server.ask(text);
    server.engine.fails_to_restore = true;
    EXPECT_EQ(server.ask(text).summary.reason, Reason::damaged);
    server.engine.fails_to_restore = false;
    EXPECT_EQ(server.ask(text).summary.reason, Reason::hit);
}

TEST_P(EveryShape, NeverStoresStateThatIsNotFinite) {
    Server server(GetParam(), {.ram_bytes = kMiB}, &home);
    const Tokens poisoned = text + Tokens{FakeEngine::kPoison} + text;
    for (int round = 0; round < 2; ++round)
        EXPECT_EQ(server.run(request_for(poisoned)).error, engine::kNotFinite);
    server.ask(text);
}

TEST_P(EveryShape, ACancelledPromptKeepsWhatWasRead) {
    Server server(GetParam());
    std::counting_semaphore<> may_decode(2);
    server.engine.before_decode = [&] { may_decode.acquire(); };
    {
        Job job = server.scheduler.submit(request_for(text));
        for (int events = 0; events < 3; ++events) ASSERT_TRUE(job.next(std::chrono::seconds(60)));
    }
    may_decode.release(1000);
    // A request as large as the context starts only once the cancelled one has gone.
    server.run({.prompt = Tokens(2047, 1), .max_tokens = 1, .use_cache = false});
    const size_t read = server.engine.computed - 2047;
    EXPECT_LE(read, 150);
    EXPECT_EQ(server.ask(text).summary.cached_tokens, read);
}

TEST_P(EveryShape, ACrowdGetsRightAnswersWithinTheContextAndTheBudget) {
    constexpr uint64_t kRam = 30000;
    Server server(GetParam(),
                  {.ram_bytes = kRam, .checkpoints = {.min_step = 64, .most_on_path = 4, .min_gain = 16}},
                  &home);
    std::mt19937 random(1);
    std::vector<Tokens> prompts{text};
    size_t reused = 0;
    for (int wave = 0; wave < 10; ++wave) {
        std::vector<std::pair<Tokens, Job>> jobs;
        for (int i = 0; i < 8; ++i) {
            const Tokens earlier = prompts[random() % prompts.size()];
            prompts.push_back(head(earlier, random() % earlier.size()) +
                              random_tokens(1 + random() % 700, random()));
            Job job = server.scheduler.submit(request_for(prompts.back()));
            if (random() % 5 != 0) jobs.emplace_back(prompts.back(), std::move(job));
        }
        for (auto& [prompt, job] : jobs) {
            const Answer answer = await(job);
            server.expect_right(answer, prompt);
            reused += answer.summary.cached_tokens;
        }
    }
    server.scheduler.stop();
    server.archive->flush();
    EXPECT_GT(reused, 1000);
    EXPECT_GT(server.engine.most_runs, 1);
    EXPECT_LE(server.engine.memory().bytes_held(), kRam);
}

INSTANTIATE_TEST_SUITE_P(, EveryShape,
                         testing::Values(dense_shape(), hybrid_shape(), pages::Shape{.opaque_bytes = 64},
                                         pages::Shape{.window = marked_layout(1), .window_tokens = 64}));

TEST(Scheduler, PinsAForkOnceEvenAcrossARestart) {
    const TempDir home;
    const Tokens shared = random_tokens(340, 1);
    const auto prompt = [&](unsigned tail) { return shared + random_tokens(15, tail); };
    const auto alone = [&](unsigned tail) {
        return Server(hybrid_shape(), {.ram_bytes = kMiB}, &home).ask(prompt(tail)).summary;
    };
    EXPECT_EQ(alone(2).pin_at, std::nullopt);
    const Summary b = alone(3);
    EXPECT_EQ(b.reason, Reason::no_checkpoint);
    EXPECT_EQ(b.pin_at, 340);
    const Summary c = alone(4);
    EXPECT_EQ(c.cached_tokens, 340);
    EXPECT_TRUE(c.resumed_from_pin);
    EXPECT_EQ(c.pin_at, std::nullopt);
    EXPECT_EQ(alone(3).computed_tokens, 1);
}

TEST(Scheduler, ACheckpointThatCannotBeTakenCostsOnlyReuse) {
    Server server(hybrid_shape());
    const Tokens text = random_tokens(600, 1);
    server.engine.fails_to_checkpoint = true;
    server.ask(text);
    server.engine.fails_to_checkpoint = false;
    EXPECT_EQ(server.ask(text).summary.reason, Reason::no_checkpoint);
    EXPECT_EQ(server.ask(text).summary.cached_tokens, 599);
}

TEST(Scheduler, AnAnswerEndsWhereTheContextDoes) {
    Server server(dense_shape());
    const Answer answer = server.run({.prompt = Tokens(2045, 1)});
    EXPECT_EQ(answer.tokens.size(), 3);
    EXPECT_EQ(answer.summary.stop, Stop::context_full);
    EXPECT_THROW(server.run({.prompt = Tokens(2048, 1)}), ContextOverflow);
    EXPECT_THROW(server.run({.prompt = {1000}}), Error);
    EXPECT_THROW(server.run({}), Error);
}

TEST(Scheduler, StoppingEndsRunningAndWaitingJobs) {
    Server server(dense_shape());
    server.engine.before_decode = [] { std::this_thread::sleep_for(std::chrono::milliseconds(20)); };
    Job running = server.scheduler.submit({.prompt = {1}});
    Job waiting = server.scheduler.submit({.prompt = {2}});
    ASSERT_TRUE(running.next(std::chrono::seconds(60)));
    server.scheduler.stop();
    EXPECT_NE(await(running).error, "");
    EXPECT_NE(await(waiting).error, "");
    EXPECT_THROW(server.run({.prompt = {1}}), Error);
}

}  // namespace
}  // namespace reprise::scheduler
