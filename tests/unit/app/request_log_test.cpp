#include "app/request_log.h"

#include <fmt/format.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <fstream>
#include <sstream>

#include "temp_dir.h"

namespace reprise::app {
namespace {

namespace fs = std::filesystem;
using Clock = std::chrono::system_clock;

RequestRecord miss(const std::string& sent) {
    return {.arrival = Clock::now(),
            .model = "model",
            .read_tokens = 100,
            .reason = "diverged",
            .prompt_ms = 200,
            .difference = PromptDiff{.before = "at ", .sent = sent, .known = "noon"}};
}

RequestRecord hit() {
    return {
        .arrival = Clock::now(), .model = "model", .reused_tokens = 50, .reason = "hit", .restore_ms = 10};
}

std::string sent_in(const RequestRecord& lookup) {
    return lookup.difference.value_or(PromptDiff()).sent;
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
    RequestLog(folder()).add("a", miss("dawn"));
    RequestLog later(folder());
    ASSERT_EQ(later.records("a").size(), 1);
    EXPECT_EQ(sent_in(later.records("a")[0]), "dawn");
    EXPECT_TRUE(later.records("b").empty());
    EXPECT_TRUE(later.minutes("b").empty());
    EXPECT_EQ(fs::status(file()).permissions(), fs::perms::owner_read | fs::perms::owner_write);
}

TEST_F(HistoryTest, EstimatesTheWaitSavedFromTheModelsPace) {
    RequestLog request_log(folder());
    for (const RequestRecord& lookup : {hit(), miss("dawn"), hit()}) request_log.add("a", lookup);
    EXPECT_EQ(request_log.prefill_ms_per_token("a", "model"), 2);
    EXPECT_EQ(request_log.prefill_ms_per_token("a", "another"), std::nullopt);
    EXPECT_EQ(request_log.records("a").front().saved_ms, 50 * 2 - 10);
    EXPECT_EQ(request_log.records("a").back().saved_ms, 0);
}

TEST_F(HistoryTest, StaysWithinItsBytesWithTheLargestEntries) {
    RequestLog request_log(folder());
    const std::string text(PromptDiff::kMaxBytes, 'x');
    request_log.add("quiet", miss("dawn"));
    for (int i = 0; i < 2000; ++i) {
        constexpr int64_t kMany = 1'000'000'000;
        request_log.add(fmt::format("tenant {}", i % 7), {.arrival = Clock::now() + std::chrono::minutes(i),
                                                          .model = std::string(1000, 'm'),
                                                          .route = "/v1/chat/completions",
                                                          .reused_tokens = kMany,
                                                          .read_tokens = kMany,
                                                          .reason = "no_checkpoint",
                                                          .prompt_ms = kMany,
                                                          .difference = PromptDiff{text, text, text}});
        if (i % 100 == 0) request_log.records("quiet");
    }
    EXPECT_EQ(request_log.records("quiet").size(), 1);
    EXPECT_GE(request_log.records("tenant 0").size(), 28);
    EXPECT_LE(request_log.minutes("tenant 0").size(), 206);
    EXPECT_LE(fs::file_size(file()), RequestLog::kMaxBytes);
}

TEST_F(HistoryTest, KeepsAMissThroughManyHits) {
    RequestLog request_log(folder());
    request_log.add("a", miss("dawn"));
    for (int i = 0; i < 300; ++i) request_log.add("a", hit());
    const std::vector<RequestRecord> kept = request_log.records("a");
    EXPECT_EQ(kept.size(), 200);
    EXPECT_EQ(sent_in(kept.back()), "dawn");
}

TEST_F(HistoryTest, ErasesOneTenantsTextsFromTheFileAndFromOpenRequests) {
    RequestLog request_log(folder());
    for (int i = 0; i < 150; ++i) {
        request_log.add("a", miss("SECRET"));
        request_log.add("b", miss("OTHER"));
    }
    const RequestRecord open = miss("SECRET");
    request_log.forget_texts("a");
    request_log.add("a", open);
    request_log.add("a", miss("LATER"));
    EXPECT_EQ(std::ranges::count_if(request_log.records("a"),
                                    [](const RequestRecord& one) { return !!one.difference; }),
              1);
    EXPECT_FALSE(content().contains("SECRET"));
    EXPECT_TRUE(content().contains("OTHER") && content().contains("LATER"));

    request_log.clear("b");
    EXPECT_FALSE(content().contains("OTHER"));
    EXPECT_TRUE(request_log.minutes("b").empty());
    EXPECT_FALSE(request_log.records("a").empty());
}

TEST_F(HistoryTest, StartsAgainAfterDamageOrRemoval) {
    RequestLog request_log(folder());
    request_log.add("a", miss("dawn"));
    request_log.records("a");
    std::ofstream(file()) << std::string(5000, 'x');
    request_log.add("a", miss("dusk"));
    EXPECT_EQ(request_log.records("a").size(), 1);
    fs::remove_all(folder());
    EXPECT_TRUE(request_log.records("a").empty());
    request_log.add("a", miss("night"));
    request_log.records("a");
    EXPECT_TRUE(content().contains("night"));
}

TEST_F(HistoryTest, UsesMemoryIfItMayNotOrCannotWrite) {
    RequestLog forbidden(folder(), /*persists=*/false);
    forbidden.add("a", miss("dawn"));
    EXPECT_EQ(forbidden.records("a").size(), 1);
    EXPECT_TRUE(RequestLog(folder()).records("a").empty());
    EXPECT_FALSE(fs::exists(folder()));

    std::ofstream(folder()) << "a file is in the way";
    RequestLog unable(folder());
    unable.add("a", miss("dawn"));
    EXPECT_EQ(unable.records("a").size(), 1);
}

}  // namespace
}  // namespace reprise::app
