#include <future>
#include <numeric>

#include "model/vision/projector.h"
#include "scheduler/fake_server.h"

namespace reprise::scheduler {
namespace {

using namespace std::chrono_literals;
using model::ImageRef;

/// A file is a number. Its image has two tiles of 70 rows, each after a token; they are joint if it is odd.
class FakeProjector final : public model::Projector {
public:
    static constexpr size_t kRows = 70;

    std::function<void()> before_encode = [] {};

    [[nodiscard]] ImageRef measure(std::string file) const override {
        const int number = std::stoi(file);
        model::Image image{.file = file, .key = Hasher().text(file).finish()};
        for (int tile = 0; tile < 2; ++tile) {
            image.tokens.push_back(7);
            image.tiles.push_back(
                {.begin = image.tokens.size(), .size = kRows, .is_non_causal = number % 2 == 1});
            for (int row = 0; row < int{kRows}; ++row)
                image.tokens.push_back(-1000 * number - 100 * tile - row);
        }
        return std::make_shared<model::Image>(image);
    }

    std::vector<float> encode(const model::Image& image, size_t tile, std::stop_token /*stop*/) override {
        before_encode();
        return {image.ids(tile).begin(), image.ids(tile).end()};
    }

    [[nodiscard]] size_t max_non_causal_rows() const override { return kRows; }
};

Tokens text(size_t count, Token first) {
    Tokens tokens(count);
    std::ranges::iota(tokens, first);
    return tokens;
}

/// 30 tokens, the image, and `after`.
Request showing(const ImageRef& image, const Tokens& after = text(20, 200)) {
    Request request = request_for(text(30, 100));
    request.prompt.append_range(image->tokens);
    request.prompt.append_range(after);
    request.images = {image};
    return request;
}

class Images : public testing::TestWithParam<kv::KvSpec> {
public:
    static void expect_right(const Answer& answer, const Request& request) {
        FakeProjector own;
        const Answer cold = Server(GetParam(), {.projector = &own}).run(request);
        EXPECT_EQ(answer.error, "");
        EXPECT_EQ(answer.logprobs, cold.logprobs);
    }

    RequestSummary ask(const Request& request) {
        const Answer answer = server.run(request);
        expect_right(answer, request);
        return answer.summary;
    }

    [[nodiscard]] uint64_t encodes() const { return server.scheduler.stats().image_encodes; }

    FakeProjector projector;
    Server server{GetParam(), {.ram_bytes = 100 * kMiB, .projector = &projector}};
};

TEST_P(Images, AnotherQuestionResumesAfterTheImageAndAnotherImageBeforeIt) {
    for (const char* file : {"1", "2"}) {
        const ImageRef image = projector.measure(file);
        EXPECT_LE(ask(showing(image)).cached_tokens, 31);
        EXPECT_EQ(ask(showing(image, text(20, 300))).computed_tokens, 20);
    }
    EXPECT_EQ(encodes(), 4);
}

TEST_P(Images, APromptThatEndsInATileResumesBeforeThatTile) {
    const Request request = showing(projector.measure("1"), {});
    ask(request);
    EXPECT_EQ(ask(request).computed_tokens, FakeProjector::kRows);
    EXPECT_EQ(encodes(), 2);
}

TEST_P(Images, ARequestCancelledInsideATileIsResumedBeforeIt) {
    const Request request = showing(projector.measure("2"));
    std::promise<void> is_inside;
    std::promise<void> is_cancelled;
    server.engine.before_decode = [&] {
        if (server.engine.computed != 31) return;
        is_inside.set_value();
        is_cancelled.get_future().wait();
    };
    {
        const RequestHandle handle = server.scheduler.submit(request);
        is_inside.get_future().wait();
    }
    is_cancelled.set_value();
    server.run(request_for({5}));
    EXPECT_EQ(ask(request).cached_tokens, GetParam().needs_checkpoints() ? 0 : 31);
}

TEST_P(Images, TilesThatShareTheirFirstIdByChanceShareNoState) {
    const ImageRef first = projector.measure("1");
    model::Image twin = *projector.measure("3");
    twin.tokens[1] = first->tokens[1];
    const Request request = showing(std::make_shared<model::Image>(twin));
    ask(showing(first));
    EXPECT_LE(ask(request).cached_tokens, 31);
    EXPECT_LE(ask(request).cached_tokens, 31);
    EXPECT_EQ(ask(showing(first)).computed_tokens, 1);
}

TEST_P(Images, OthersAreAnsweredWhileAnImageIsEncodedOnceForAllWhoWait) {
    std::promise<void> may_encode;
    projector.before_encode = [gate = may_encode.get_future().share()] { gate.wait(); };
    const Request request = showing(projector.measure("1"));
    Request moved = request;
    moved.prompt[0] = 9;
    RequestHandle first = server.scheduler.submit(request);
    RequestHandle second = server.scheduler.submit(moved);

    server.ask(text(40, 500));
    EXPECT_EQ(encodes(), 0);
    may_encode.set_value();
    expect_right(await(first), request);
    expect_right(await(second), moved);
    EXPECT_EQ(encodes(), 2);
}

TEST_P(Images, EncodedRowsServeNeitherAnotherTenantNorARequestWithoutTheCache) {
    Request request = showing(projector.measure("1"));
    ask(request);
    request.tenant = "other";
    ask(request);
    EXPECT_EQ(encodes(), 4);
    request.use_cache = false;
    ask(request);
    EXPECT_EQ(encodes(), 6);
}

TEST_P(Images, AnImageThatCannotBeEncodedFailsItsRequestAndIsTriedAgain) {
    std::atomic<bool> fails = true;
    projector.before_encode = [&] {
        if (fails) throw Error(ErrorKind::internal, "the encoder failed");
    };
    const Request request = showing(projector.measure("1"));
    EXPECT_EQ(server.run(request).error, "the encoder failed");
    fails = false;
    // A tile that was submitted ahead may still be failing, so the first try need not succeed.
    server.run(request);
    ask(request);
}

TEST_P(Images, RowsWithoutTheirImageAreRefused) {
    Request request = showing(projector.measure("1"));
    request.images = {projector.measure("2")};
    EXPECT_THROW(server.run(request), Error);
}

INSTANTIATE_TEST_SUITE_P(Shapes, Images, every_shape());

TEST(ImageEncoder, KeepsTheMostRecentRowsThatFitItsBudget) {
    FakeProjector projector;
    EventChannel ended;
    ImageEncoder encoder(projector, 2 * FakeProjector::kRows * sizeof(float),
                         [&] { ended.send(PrefillProgress{}); });
    const auto encodes_after = [&](const char* file) {
        const auto ticket = encoder.submit({.image = projector.measure(file)}, "tenant");
        while (!ticket->has_rows() && ended.receive(60s)) continue;
        return encoder.stats().tiles;
    };
    EXPECT_EQ(encodes_after("1"), 1);
    EXPECT_EQ(encodes_after("2"), 2);
    EXPECT_EQ(encodes_after("1"), 2);
    EXPECT_EQ(encodes_after("3"), 3);
    EXPECT_EQ(encodes_after("1"), 3);
    EXPECT_EQ(encodes_after("2"), 4);
    EXPECT_EQ(encoder.stats().bytes, 2 * FakeProjector::kRows * sizeof(float));
}

}  // namespace
}  // namespace reprise::scheduler
