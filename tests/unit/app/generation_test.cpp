#include "app/generation.h"

#include "refusal.h"

namespace reprise::app {
namespace {

using scheduler::EventChannel;
using scheduler::RequestHandle;

GenerationObserver patient() {
    return {.still_wanted = [] { return true; }};
}

TEST(AwaitAnswer, JoinsThePiecesAndPassesEachEventOn) {
    const auto channel = std::make_shared<EventChannel>();
    channel->send(scheduler::PrefillProgress{.total = 5, .done = 5});
    channel->send(scheduler::OutputToken{.text = "a"});
    channel->send(scheduler::OutputToken{.text = "b"});
    channel->send(scheduler::RequestSummary{.cached_tokens = 3, .computed_tokens = 2});

    std::string seen;
    GenerationObserver observer = patient();
    observer.on_progress = [&](const scheduler::PrefillProgress& progress) {
        seen += std::to_string(progress.done);
    };
    observer.on_token = [&](const scheduler::OutputToken& piece) { seen += piece.text; };
    const GenerationResult answer = await_result(RequestHandle(channel), observer);
    EXPECT_EQ(seen, "5ab");
    EXPECT_EQ(answer.text, "ab");
    EXPECT_EQ(answer.prompt_tokens(), 5);
}

TEST(AwaitAnswer, ThrowsTheErrorOfAJobThatFails) {
    const auto channel = std::make_shared<EventChannel>();
    channel->send(Error(ErrorKind::internal, "not finite"));
    EXPECT_THAT([&] { await_result(RequestHandle(channel), patient()); },
                is_refused("not finite", ErrorKind::internal));
}

TEST(AwaitAnswer, CancelsASilentJobThatIsNoLongerWanted) {
    const auto channel = std::make_shared<EventChannel>();
    int asked = 0;
    const GenerationObserver observer{.still_wanted = [&] { return ++asked < 3; }};
    EXPECT_THAT([&] { await_result(RequestHandle(channel), observer); },
                is_refused("cancelled", ErrorKind::unavailable));
    EXPECT_TRUE(channel->cancelled());
}

}  // namespace
}  // namespace reprise::app
