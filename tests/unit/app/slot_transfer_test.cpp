#include <fstream>

#include "refusal.h"
#include "scheduler/fake_server.h"

namespace reprise::scheduler {
namespace {

namespace fs = std::filesystem;

SchedulerOptions options_for(std::string weights = "weights", uint64_t ram = kMiB) {
    return {.ram_bytes = ram,
            .weights = [weights = std::move(weights)] { return Hasher().text(weights).finish(); }};
}

class Slots : public testing::TestWithParam<kv::KvSpec> {
protected:
    /// Answers `text` and saves the slot. Returns the answer.
    Tokens save(const SchedulerOptions& options = options_for()) {
        Server server(GetParam(), options);
        const Answer answer = server.ask(text);
        const SlotTransfer saved = server.scheduler.save_slot("default", 0, file);
        EXPECT_EQ(saved.tokens, text.size() + 4);
        EXPECT_EQ(saved.bytes, fs::file_size(file));
        return answer.tokens;
    }

    TempDir home;
    TempDir folder;
    fs::path file = folder.path() / "slot.bin";
    Tokens text = random_tokens(200, 1);
};

TEST_P(Slots, AFileRestoresIntoAnEmptyCacheEvenIfItWasSavedWithoutOne) {
    for (const uint64_t ram : {kMiB, uint64_t{0}}) {
        const Tokens answer = save(options_for("weights", ram));
        Server server(GetParam(), options_for());
        EXPECT_EQ(server.scheduler.slots()[1].tokens, nullptr);
        EXPECT_EQ(server.scheduler.restore_slot("default", 1, file).tokens, 204);
        EXPECT_EQ(server.engine.computed, 0);
        EXPECT_EQ(*server.scheduler.slots()[1].tokens, text + head(answer, 4));
        EXPECT_EQ(server.ask(text + answer).summary.computed_tokens, 1);
        EXPECT_EQ(server.ask(text).summary.computed_tokens, 1);
    }
}

TEST_P(Slots, AFileOfAnotherBuildRestoresByRecomputing) {
    save();
    Server server(GetParam(), options_for());
    server.engine.change_traits().build = "another";
    server.scheduler.restore_slot("default", 0, file);
    EXPECT_EQ(server.engine.computed, 204);
    EXPECT_EQ(server.ask(text).summary.computed_tokens, 1);
}

TEST_P(Slots, AFileOfOtherWeightsOrSettingsIsRefused) {
    save();
    EXPECT_THAT([&] { Server(GetParam(), options_for("other")).scheduler.restore_slot("default", 0, file); },
                is_refused("other weights"));
    Server server(GetParam(), options_for());
    server.engine.change_traits().settings = "-ctk q8_0";
    EXPECT_THAT([&] { server.scheduler.restore_slot("default", 0, file); }, is_refused("-ctk q8_0"));
    EXPECT_THAT([&] { server.scheduler.restore_slot("default", 0, folder.path() / "none"); },
                is_refused("no slot file"));
}

TEST_P(Slots, AnyFlipOrCutIsRefused) {
    save();
    std::string sound(fs::file_size(file), '\0');
    std::ifstream(file).read(sound.data(), static_cast<std::streamsize>(sound.size()));
    Server server(GetParam(), options_for());
    const auto restore = [&](const std::string& bytes) {
        std::ofstream(file) << bytes;
        server.scheduler.restore_slot("default", 0, file);
    };
    for (size_t at = 0; at < sound.size(); at += at < 100 || at + 700 > sound.size() ? 1 : 37) {
        std::string flipped = sound;
        flipped[at] = static_cast<char>(static_cast<uint8_t>(flipped[at]) ^ (1U << (at % 8)));
        ASSERT_THAT([&] { restore(flipped); }, is_refused("damaged")) << at;
        ASSERT_THAT([&] { restore(sound.substr(0, at)); }, is_refused("damaged")) << at;
    }
    EXPECT_EQ(server.scheduler.slots()[0].tokens, nullptr);
    restore(sound);
    EXPECT_EQ(server.ask(text).summary.computed_tokens, 1);
}

TEST_P(Slots, AnEmptySlotOrAnotherTenantsSavesNothing) {
    Server server(GetParam(), options_for());
    server.ask(text);
    EXPECT_EQ(server.scheduler.save_slot("other", 0, file).tokens, 0);
    EXPECT_EQ(server.scheduler.erase_slot("other", 0), 0);
    EXPECT_EQ(server.scheduler.restore_slot("default", 1, file).tokens, 0);
    EXPECT_EQ(server.ask(text).summary.computed_tokens, 1);
}

TEST_P(Slots, ErasingRemovesFromEveryTierAllButWhatIsShared) {
    const Tokens sibling = head(text, 100) + random_tokens(100, 2);
    {
        Server server(GetParam(), options_for(), &home);
        server.ask(sibling);
        server.ask(text);
        EXPECT_EQ(server.scheduler.erase_slot("default", 0), 204);
        EXPECT_EQ(server.scheduler.slots()[0].tokens, nullptr);
        EXPECT_EQ(server.ask(text).summary.matched_tokens, 100);
        server.scheduler.erase_slot("default", 0);
    }
    Server server(GetParam(), options_for(), &home);
    EXPECT_EQ(server.ask(text).summary.matched_tokens, 100);
    EXPECT_EQ(server.ask(sibling).summary.computed_tokens, 1);
}

TEST_P(Slots, AFileAndAnEraseKeepToTheSlotsAdapters) {
    Request adapted = request_for(text);
    adapted.lora = {{1, 0.5F}};
    adapted.slot = 1;
    Answer answer;
    {
        Server server(GetParam(), options_for(), &home);
        server.ask(text);
        answer = server.run(adapted);
        EXPECT_EQ(answer.summary.cached_tokens, 0);
        server.scheduler.save_slot("default", 1, file);
        server.scheduler.erase_slot("default", 1);
        EXPECT_EQ(server.run(adapted).summary.matched_tokens, 0);
        server.scheduler.erase_slot("default", 1);
    }
    Server server(GetParam(), options_for(), &home);
    EXPECT_EQ(server.ask(text).summary.computed_tokens, 1);
    EXPECT_EQ(server.run(adapted).summary.matched_tokens, 0);

    for (const char* build : {"", "another"}) {
        Server fresh(GetParam(), options_for());
        fresh.engine.change_traits().build = build;
        fresh.scheduler.restore_slot("default", 0, file);
        const Answer again = fresh.run(adapted);
        EXPECT_EQ(again.summary.computed_tokens, 1);
        EXPECT_EQ(again.logprobs, answer.logprobs);
        EXPECT_EQ(fresh.ask(text).summary.cached_tokens, 0);
    }
}

TEST_P(Slots, AFileMadeUnderTheServersScalesNeedsTheSame) {
    save();
    Server server(GetParam(), options_for());
    server.scheduler.adapters().set("default", {{0, 1.0F}});
    EXPECT_THAT([&] { server.scheduler.restore_slot("default", 0, file); }, is_refused("LoRA"));
    server.scheduler.adapters().set("default", {});
    EXPECT_EQ(server.scheduler.restore_slot("default", 0, file).tokens, 204);
}

INSTANTIATE_TEST_SUITE_P(, Slots, every_shape());

}  // namespace
}  // namespace reprise::scheduler
