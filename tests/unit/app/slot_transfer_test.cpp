#include "app/slot_transfer.h"

#include <fstream>

#include "refusal.h"
#include "scheduler/fake_server.h"

namespace reprise::app {
namespace {

namespace fs = std::filesystem;
using scheduler::Request;
using scheduler::request_for;
using scheduler::SchedulerOptions;
using scheduler::Server;

SchedulerOptions options_for(std::string weights = "weights", uint64_t ram = kMiB) {
    return {.ram_bytes = ram,
            .weights = [weights = std::move(weights)] { return Hasher().text(weights).finish(); }};
}

class SlotFileTransfer : public testing::TestWithParam<kv::KvSpec> {
protected:
    /// Answers `text` and saves the slot. Returns the answer.
    Tokens save(const SchedulerOptions& options = options_for()) {
        Server server(GetParam(), options);
        const scheduler::Answer answer = server.ask(text);
        const SlotTransfer saved = save_slot_file(server.scheduler, "default", 0, file);
        EXPECT_EQ(saved.tokens, text.size() + 4);
        EXPECT_EQ(saved.bytes, fs::file_size(file));
        return answer.tokens;
    }

    TempDir home;
    TempDir folder;
    fs::path file = folder.path() / "slot.bin";
    Tokens text = random_tokens(200, 1);
};

TEST_P(SlotFileTransfer, AFileRestoresIntoAnEmptyCacheEvenIfItWasSavedWithoutOne) {
    for (const uint64_t ram : {kMiB, uint64_t{0}}) {
        const Tokens answer = save(options_for("weights", ram));
        Server server(GetParam(), options_for());
        EXPECT_EQ(server.scheduler.slots()[1].tokens, nullptr);
        EXPECT_EQ(restore_slot_file(server.scheduler, "default", 1, file).tokens, 204);
        EXPECT_EQ(server.engine.computed, 0);
        EXPECT_EQ(*server.scheduler.slots()[1].tokens, text + head(answer, 4));
        EXPECT_EQ(server.ask(text + answer).summary.computed_tokens, 1);
        EXPECT_EQ(server.ask(text).summary.computed_tokens, 1);
    }
}

TEST_P(SlotFileTransfer, AFileOfAnotherBuildRestoresByRecomputing) {
    save();
    Server server(GetParam(), options_for());
    server.engine.change_traits().build = "another";
    restore_slot_file(server.scheduler, "default", 0, file);
    EXPECT_EQ(server.engine.computed, 204);
    EXPECT_EQ(server.ask(text).summary.computed_tokens, 1);
}

TEST_P(SlotFileTransfer, AFileOfOtherWeightsOrSettingsIsRefused) {
    save();
    Server other(GetParam(), options_for("other"));
    EXPECT_THAT([&] { restore_slot_file(other.scheduler, "default", 0, file); }, is_refused("other weights"));
    Server server(GetParam(), options_for());
    server.engine.change_traits().settings = "-ctk q8_0";
    EXPECT_THAT([&] { restore_slot_file(server.scheduler, "default", 0, file); }, is_refused("-ctk q8_0"));
    EXPECT_THAT([&] { restore_slot_file(server.scheduler, "default", 0, folder.path() / "none"); },
                is_refused("no slot file"));
}

TEST_P(SlotFileTransfer, AnyFlipOrCutIsRefused) {
    save();
    std::string sound(fs::file_size(file), '\0');
    std::ifstream(file).read(sound.data(), static_cast<std::streamsize>(sound.size()));
    Server server(GetParam(), options_for());
    const auto restore = [&](const std::string& bytes) {
        std::ofstream(file) << bytes;
        restore_slot_file(server.scheduler, "default", 0, file);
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

TEST_P(SlotFileTransfer, AnEmptySlotOrAnotherTenantsSavesNothing) {
    Server server(GetParam(), options_for());
    server.ask(text);
    EXPECT_EQ(save_slot_file(server.scheduler, "other", 0, file).tokens, 0);
    EXPECT_EQ(server.scheduler.erase_slot("other", 0), 0);
    EXPECT_EQ(restore_slot_file(server.scheduler, "default", 1, file).tokens, 0);
    EXPECT_EQ(server.ask(text).summary.computed_tokens, 1);
}

TEST_P(SlotFileTransfer, ErasingRemovesFromEveryTierAllButWhatIsShared) {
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

TEST_P(SlotFileTransfer, AFileAndAnEraseKeepToTheSlotsAdapters) {
    Request adapted = request_for(text);
    adapted.lora = {{1, 0.5F}};
    adapted.slot = 1;
    scheduler::Answer answer;
    {
        Server server(GetParam(), options_for(), &home);
        server.ask(text);
        answer = server.run(adapted);
        EXPECT_EQ(answer.summary.cached_tokens, 0);
        save_slot_file(server.scheduler, "default", 1, file);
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
        restore_slot_file(fresh.scheduler, "default", 0, file);
        const scheduler::Answer again = fresh.run(adapted);
        EXPECT_EQ(again.summary.computed_tokens, 1);
        EXPECT_EQ(again.logprobs, answer.logprobs);
        EXPECT_EQ(fresh.ask(text).summary.cached_tokens, 0);
    }
}

TEST_P(SlotFileTransfer, AFileMadeUnderTheServersScalesNeedsTheSame) {
    save();
    Server server(GetParam(), options_for());
    server.scheduler.adapters().set("default", {{0, 1.0F}});
    EXPECT_THAT([&] { restore_slot_file(server.scheduler, "default", 0, file); }, is_refused("LoRA"));
    server.scheduler.adapters().set("default", {});
    EXPECT_EQ(restore_slot_file(server.scheduler, "default", 0, file).tokens, 204);
}

TEST_P(SlotFileTransfer, AnImportDoesNotOvertakeTheDeletionOfItsDocument) {
    const Key digest = digest_of_text("text");
    Request request = request_for(text);
    request.documents = {{.end = 150, .digest = digest, .fetched_at = 10}};
    for (const bool is_deleted : {false, true}) {
        Server server(GetParam(), options_for());
        server.run(request);
        const scheduler::SlotState state = server.scheduler.export_slot("default", 0);
        server.scheduler.clear_ram("default");
        server.scheduler.forget_document(
            {.tenant = "default",
             .version = 20,
             .text = name_of_text("default", is_deleted ? digest : digest_of_text("another")),
             .observed_at = 20});
        server.scheduler.import_slot(1, state);
        EXPECT_EQ(server.scheduler.slots()[1].tokens == nullptr, is_deleted);
        EXPECT_EQ(server.ask(text).summary.cached_tokens, is_deleted ? 0 : 199);
    }
}

INSTANTIATE_TEST_SUITE_P(, SlotFileTransfer, scheduler::every_shape());

}  // namespace
}  // namespace reprise::app
