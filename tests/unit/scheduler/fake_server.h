#pragma once

#include <gtest/gtest.h>

#include "base/os/machine.h"
#include "cache/disk/disk_cache.h"
#include "scheduler/engine_loop.h"
#include "scheduler/fake_engine.h"
#include "temp_dir.h"

namespace reprise::scheduler {

struct Answer {
    Tokens tokens;
    std::vector<float> logprobs;
    RequestSummary summary;
    std::string error;
};

/// Adds an event to `answer`, and says whether it was the last.
inline bool take(const Event& event, Answer& answer) {
    if (const auto* piece = std::get_if<OutputToken>(&event)) {
        answer.tokens.push_back(piece->chosen.token);
        answer.logprobs.push_back(piece->chosen.logprob);
    }
    if (const auto* summary = std::get_if<RequestSummary>(&event)) answer.summary = *summary;
    if (const auto* error = std::get_if<Error>(&event)) answer.error = error->what();
    return std::holds_alternative<RequestSummary>(event) || std::holds_alternative<Error>(event);
}

inline Answer await(RequestHandle& job) {
    Answer answer;
    while (const std::optional<Event> event = job.next(std::chrono::seconds(60))) {
        if (take(*event, answer)) return answer;
    }
    ADD_FAILURE() << "the job did not end";
    return answer;
}

inline Request request_for(const Tokens& prompt) {
    return {.prompt = prompt, .max_tokens = 5, .top_logprobs = 0};
}

struct Server {
    explicit Server(const kv::KvSpec& shape, const SchedulerOptions& options = {.ram_bytes = 100 * kMiB},
                    const TempDir* home = nullptr)
        : engine(shape),
          disk_cache(home == nullptr
                         ? nullptr
                         : std::make_unique<disk::DiskCache>(
                               home->path(), disk::DiskLimits{.bytes = 2 * kMiB}, Key(), engine.kv_pool())),
          scheduler(engine, disk_cache.get(), options) {}

    Answer run(Request request) {
        RequestHandle job = scheduler.submit(std::move(request));
        return await(job);
    }

    /// Answers, and checks the answer against that of a server with no cache.
    Answer ask(const Tokens& prompt) {
        Answer answer = run(request_for(prompt));
        expect_right(answer, prompt);
        return answer;
    }

    void expect_right(const Answer& answer, const Tokens& prompt) {
        const Answer cold = Server(engine.kv_pool().shape(), {}).run(request_for(prompt));
        EXPECT_EQ(answer.error, "");
        EXPECT_EQ(answer.tokens, cold.tokens);
        EXPECT_EQ(answer.logprobs, cold.logprobs);
        EXPECT_EQ(answer.summary.cached_tokens + answer.summary.computed_tokens, prompt.size());
    }

    FakeEngine engine;
    std::unique_ptr<disk::DiskCache> disk_cache;
    EngineLoop scheduler;
};

/// Dense, hybrid with a window, recurrent, and with a window alone.
inline auto every_shape() {
    return testing::Values(
        dense_shape(), hybrid_shape(), kv::KvSpec{.opaque_bytes = 64},
        kv::KvSpec{.full = marked_layout(1), .window = marked_layout(1), .window_tokens = 64});
}

}  // namespace reprise::scheduler
