#include "cache/disk/request_log.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <format>
#include <fstream>
#include <sstream>

#include "temp_dir.h"

namespace reprise::store {
namespace {

namespace fs = std::filesystem;
using Clock = std::chrono::system_clock;

Lookup miss(const std::string& sent) {
    return {.arrival = Clock::now(),
            .model = "model",
            .read_tokens = 100,
            .reason = "diverged",
            .prompt_ms = 200,
            .difference = Difference{.before = "at ", .sent = sent, .known = "noon"}};
}

Lookup hit() {
    return {
        .arrival = Clock::now(), .model = "model", .reused_tokens = 50, .reason = "hit", .restore_ms = 10};
}

std::string sent_in(const Lookup& lookup) {
    return lookup.difference.value_or(Difference()).sent;
}

class HistoryTest : public testing::Test {
protected:
    [[nodiscard]] fs::path folder() const { return store_.path() / "cache"; }
    [[nodiscard]] fs::path file() const { return folder() / "history.db"; }
    [[nodiscard]] std::string content() const {
        return (std::ostringstream() << std::ifstream(file(), std::ios::binary).rdbuf()).str();
    }

private:
    TempDir store_;
};

TEST_F(HistoryTest, OutlivesItsProcessAndIsItsOwnersAlone) {
    History(folder()).note("a", miss("dawn"));
    History later(folder());
    ASSERT_EQ(later.lookups("a").size(), 1);
    EXPECT_EQ(sent_in(later.lookups("a")[0]), "dawn");
    EXPECT_TRUE(later.lookups("b").empty());
    EXPECT_TRUE(later.minutes("b").empty());
    EXPECT_EQ(fs::status(file()).permissions(), fs::perms::owner_read | fs::perms::owner_write);
}

TEST_F(HistoryTest, EstimatesTheWaitSavedFromTheModelsPace) {
    History history(folder());
    for (const Lookup& lookup : {hit(), miss("dawn"), hit()}) history.note("a", lookup);
    EXPECT_EQ(history.pace("a", "model"), 2);
    EXPECT_EQ(history.pace("a", "another"), std::nullopt);
    EXPECT_EQ(history.lookups("a").front().saved_ms, 50 * 2 - 10);
    EXPECT_EQ(history.lookups("a").back().saved_ms, 0);
}

TEST_F(HistoryTest, StaysWithinItsBytesWithTheLargestEntries) {
    History history(folder());
    const std::string text(Difference::kMostBytes, 'x');
    history.note("quiet", miss("dawn"));
    for (int i = 0; i < 2000; ++i) {
        constexpr int64_t kMany = 1'000'000'000;
        history.note(std::format("tenant {}", i % 7), {.arrival = Clock::now() + std::chrono::minutes(i),
                                                       .model = std::string(1000, 'm'),
                                                       .route = "/v1/chat/completions",
                                                       .reused_tokens = kMany,
                                                       .read_tokens = kMany,
                                                       .reason = "no_checkpoint",
                                                       .prompt_ms = kMany,
                                                       .difference = Difference{text, text, text}});
        if (i % 100 == 0) history.lookups("quiet");
    }
    EXPECT_EQ(history.lookups("quiet").size(), 1);
    EXPECT_GE(history.lookups("tenant 0").size(), 28);
    EXPECT_LE(history.minutes("tenant 0").size(), 206);
    EXPECT_LE(fs::file_size(file()), History::kMostBytes);
}

TEST_F(HistoryTest, KeepsAMissThroughManyHits) {
    History history(folder());
    history.note("a", miss("dawn"));
    for (int i = 0; i < 300; ++i) history.note("a", hit());
    const std::vector<Lookup> kept = history.lookups("a");
    EXPECT_EQ(kept.size(), 200);
    EXPECT_EQ(sent_in(kept.back()), "dawn");
}

TEST_F(HistoryTest, ErasesOneTenantsTextsFromTheFileAndFromOpenRequests) {
    History history(folder());
    for (int i = 0; i < 150; ++i) {
        history.note("a", miss("SECRET"));
        history.note("b", miss("OTHER"));
    }
    const Lookup open = miss("SECRET");
    history.forget_texts("a");
    history.note("a", open);
    history.note("a", miss("LATER"));
    EXPECT_EQ(std::ranges::count_if(history.lookups("a"), [](const Lookup& one) { return !!one.difference; }),
              1);
    EXPECT_FALSE(content().contains("SECRET"));
    EXPECT_TRUE(content().contains("OTHER") && content().contains("LATER"));

    history.clear("b");
    EXPECT_FALSE(content().contains("OTHER"));
    EXPECT_TRUE(history.minutes("b").empty());
    EXPECT_FALSE(history.lookups("a").empty());
}

TEST_F(HistoryTest, StartsAgainAfterDamageOrRemoval) {
    History history(folder());
    history.note("a", miss("dawn"));
    history.lookups("a");
    std::ofstream(file()) << std::string(5000, 'x');
    history.note("a", miss("dusk"));
    EXPECT_EQ(history.lookups("a").size(), 1);
    fs::remove_all(folder());
    EXPECT_TRUE(history.lookups("a").empty());
    history.note("a", miss("night"));
    history.lookups("a");
    EXPECT_TRUE(content().contains("night"));
}

TEST_F(HistoryTest, UsesMemoryIfItMayNotOrCannotWrite) {
    History forbidden(folder(), /*persists=*/false);
    forbidden.note("a", miss("dawn"));
    EXPECT_EQ(forbidden.lookups("a").size(), 1);
    EXPECT_TRUE(History(folder()).lookups("a").empty());
    EXPECT_FALSE(fs::exists(folder()));

    std::ofstream(folder()) << "a file is in the way";
    History unable(folder());
    unable.note("a", miss("dawn"));
    EXPECT_EQ(unable.lookups("a").size(), 1);
}

}  // namespace
}  // namespace reprise::store
