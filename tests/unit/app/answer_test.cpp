#include "app/answer.h"

#include "refusal.h"

namespace reprise::api {
namespace {

using scheduler::Channel;
using scheduler::Job;

Observer patient() {
    return {.still_wanted = [] { return true; }};
}

TEST(AwaitAnswer, JoinsThePiecesAndPassesEachEventOn) {
    const auto channel = std::make_shared<Channel>();
    channel->send(scheduler::Progress{.total = 5, .done = 5});
    channel->send(scheduler::Piece{.text = "a"});
    channel->send(scheduler::Piece{.text = "b"});
    channel->send(scheduler::Summary{.cached_tokens = 3, .computed_tokens = 2});

    std::string seen;
    Observer observer = patient();
    observer.on_progress = [&](const scheduler::Progress& progress) {
        seen += std::to_string(progress.done);
    };
    observer.on_piece = [&](const scheduler::Piece& piece) { seen += piece.text; };
    const Answer answer = await_answer(Job(channel), observer);
    EXPECT_EQ(seen, "5ab");
    EXPECT_EQ(answer.text, "ab");
    EXPECT_EQ(answer.prompt_tokens(), 5);
}

TEST(AwaitAnswer, ThrowsTheErrorOfAJobThatFails) {
    const auto channel = std::make_shared<Channel>();
    channel->send(Error(Fault::internal, "not finite"));
    EXPECT_THAT([&] { await_answer(Job(channel), patient()); }, is_refused("not finite", Fault::internal));
}

TEST(AwaitAnswer, CancelsASilentJobThatIsNoLongerWanted) {
    const auto channel = std::make_shared<Channel>();
    int asked = 0;
    const Observer observer{.still_wanted = [&] { return ++asked < 3; }};
    EXPECT_THAT([&] { await_answer(Job(channel), observer); }, is_refused("cancelled", Fault::unavailable));
    EXPECT_TRUE(channel->cancelled());
}

}  // namespace
}  // namespace reprise::api
