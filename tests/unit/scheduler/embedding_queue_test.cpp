#include "scheduler/embedding_queue.h"

#include <gmock/gmock.h>

#include <atomic>
#include <cmath>
#include <future>
#include <semaphore>

#include "refusal.h"

namespace reprise::scheduler {
namespace {

using engine::Embedding;
using engine::EmbeddingInput;
using testing::ElementsAre;

constexpr Token kNotFinite = -1;
constexpr Token kThrows = -2;
constexpr Token kEndless = -3;

/// A passage's embedding is its first token. Each batch waits for a permit.
class FakeEmbedder final : public engine::Embedder {
public:
    [[nodiscard]] const Traits& traits() const override { return traits_; }

    std::vector<Embedding> embed(std::span<const EmbeddingInput* const> batch,
                                 const std::function<bool()>& is_wanted) override {
        permits.acquire();
        Tokens& firsts = batches.emplace_back();
        std::vector<Embedding> embeddings;
        for (const EmbeddingInput* passage : batch) {
            const Token first = firsts.emplace_back(passage->tokens.front());
            if (first == kThrows) throw Error(ErrorKind::internal, "it broke");
            while (first == kEndless && is_wanted()) std::this_thread::yield();
            if (!is_wanted()) return {};
            embeddings.push_back({first == kNotFinite ? NAN : static_cast<float>(first)});
        }
        return embeddings;
    }

    std::counting_semaphore<> permits{0};
    std::vector<Tokens> batches;

private:
    Traits traits_{.longest = 100, .batch_tokens = 10, .batch_inputs = 3};
};

class EmbeddingQueueTest : public testing::Test {
protected:
    /// Returns once the queue has the request.
    std::future<std::vector<Embedding>> ask(
        std::vector<Tokens> texts, const std::function<bool()>& is_wanted = [] { return true; },
        const char* tenant = "default") {
        const auto known = [&] {
            const SchedulerStats stats = queue.added_to({});
            return stats.active + stats.waiting;
        };
        const size_t before = known();
        auto result = std::async(std::launch::async, [this, is_wanted, tenant, texts = std::move(texts)] {
            std::vector<EmbeddingInput> passages;
            for (const Tokens& tokens : texts) passages.push_back({.tokens = tokens});
            return queue.embed(passages, is_wanted, tenant);
        });
        while (known() == before || queue.added_to({}).active == 0) std::this_thread::yield();
        return result;
    }

    FakeEmbedder* embedder = new FakeEmbedder;
    EmbeddingQueue queue{std::unique_ptr<engine::Embedder>(embedder)};
};

TEST_F(EmbeddingQueueTest, RequestsTakeTurnsInBatchesThatFit) {
    auto large = ask({{1}, {2}, {3}, {4}, {5}, Tokens(9, 6), Tokens(50, 7), {8}});
    auto small = ask({{20}});
    embedder->permits.release(100);
    EXPECT_THAT(small.get(), ElementsAre(Embedding{20}));
    EXPECT_EQ(large.get(), (std::vector<Embedding>{{1}, {2}, {3}, {4}, {5}, {6}, {7}, {8}}));
    EXPECT_EQ(embedder->batches, (std::vector<Tokens>{{1, 2, 3}, {4, 20, 5}, {6}, {7}, {8}}));
    EXPECT_EQ(queue.added_to({.computed_tokens = 1000}).computed_tokens, 1066);
}

TEST_F(EmbeddingQueueTest, TenantsTakeTurnsHoweverManyRequestsEachHas) {
    std::vector<std::future<std::vector<Embedding>>> many;
    for (Token first = 1; first <= 5; ++first) many.push_back(ask({{first}}));
    auto other = ask({{20}, {21}}, [] { return true; }, "other");
    embedder->permits.release(100);

    other.wait();
    for (const auto& one : many) one.wait();
    EXPECT_EQ(embedder->batches, (std::vector<Tokens>{{1}, {2, 20, 3}, {21, 4, 5}}));
}

TEST_F(EmbeddingQueueTest, AFailureEndsOnlyTheRequestsThatItTouches) {
    auto broken = ask({Tokens(10, kThrows), {1}});
    auto unsound = ask({{kNotFinite}});
    auto sound = ask({{2}});
    embedder->permits.release(100);
    EXPECT_THAT([&] { broken.get(); }, is_refused("it broke", ErrorKind::internal));
    EXPECT_THAT([&] { unsound.get(); }, is_refused("not finite", ErrorKind::internal));
    EXPECT_THAT(sound.get(), ElementsAre(Embedding{2}));
    EXPECT_EQ(embedder->batches, (std::vector<Tokens>{{kThrows}, {kNotFinite, 2}}));
}

TEST_F(EmbeddingQueueTest, ALongPassageEndsWhenItsClientLeaves) {
    std::atomic<bool> is_there = true;
    auto endless = ask({Tokens(50, kEndless)}, [&] { return is_there.load(); });
    embedder->permits.release();
    is_there = false;
    EXPECT_THAT([&] { endless.get(); }, is_refused("has left", ErrorKind::unavailable));
}

TEST_F(EmbeddingQueueTest, AClientThatLeavesTakesNothingFromOthersInItsBatch) {
    std::atomic<bool> is_there = true;
    std::atomic<bool> was_missed = false;
    auto earlier = ask({{1}});
    auto leaving = ask({{2}}, [&] {
        was_missed = !is_there;
        return !was_missed;
    });
    auto staying = ask({{3}});
    embedder->permits.release();
    while (queue.added_to({}).active < 2) std::this_thread::yield();
    is_there = false;
    while (!was_missed) std::this_thread::yield();
    embedder->permits.release();
    EXPECT_THAT([&] { leaving.get(); }, is_refused("has left", ErrorKind::unavailable));
    EXPECT_THAT(staying.get(), ElementsAre(Embedding{3}));
    EXPECT_THAT(earlier.get(), ElementsAre(Embedding{1}));
    EXPECT_EQ(embedder->batches, (std::vector<Tokens>{{1}, {2, 3}}));
}

TEST_F(EmbeddingQueueTest, StoppingEndsEveryRequest) {
    auto running = ask({Tokens(50, kEndless)});
    auto waiting = ask({{1}});
    embedder->permits.release();
    queue.stop();
    EXPECT_THAT([&] { running.get(); }, is_refused("shutting down", ErrorKind::unavailable));
    EXPECT_THAT([&] { waiting.get(); }, is_refused("shutting down", ErrorKind::unavailable));
    const std::vector<EmbeddingInput> late{{.tokens = {1}}};
    EXPECT_THAT([&] { queue.embed(late, [] { return true; }); },
                is_refused("shutting down", ErrorKind::unavailable));
}

}  // namespace
}  // namespace reprise::scheduler
