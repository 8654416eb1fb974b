#include <gtest/gtest.h>

#include <atomic>
#include <latch>

#include "base/os/env_wrapper.h"
#include "disk.h"

namespace reprise::disk {
namespace {

/// Holds up the opening of some files.
class GatedEnv : public EnvWrapper {
public:
    std::set<fs::path> gated;  ///< Set it while no search runs.
    std::latch gate{1};
    std::atomic<size_t> openings = 0;  ///< Of gated files.

    std::unique_ptr<FileHandle> open(const Path& path) override {
        if (gated.contains(path)) {
            ++openings;
            gate.wait();
        }
        return EnvWrapper::open(path);
    }
};

class RestoreTest : public testing::Test {
protected:
    std::future<TierResult> begin_search(const Tokens& tokens) {
        const auto promise = std::make_shared<std::promise<TierResult>>();
        disk.disk_cache.search({.scope = {"default"}, .tokens = tokens, .limit = tokens.size()},
                               [promise](TierResult found) { promise->set_value(std::move(found)); });
        return promise->get_future();
    }

    /// What the search restores. Nothing if it is held up.
    static kv::Prefix await(std::future<TierResult> search) {
        if (search.wait_for(std::chrono::seconds(20)) != std::future_status::ready) return {};
        return search.get().prefix.value_or(kv::Prefix());
    }

    TempDir home;
    GatedEnv env;
    Tokens text = random_tokens(640, 1);
    Disk disk{home, {.full = marked_layout(2048), .opaque_bytes = 512}, {.bytes = 100 * kMiB}, "model", {},
              env};
};

TEST_F(RestoreTest, AStalledRestoreHoldsUpNoOtherAndIsSharedByThoseOfTheSamePrefix) {
    disk.save(text, {640});
    const std::set<fs::path> records = disk.records();
    const Tokens other = random_tokens(100, 2);
    disk.save(other, {100});
    env.gated = records;

    std::vector<std::future<TierResult>> questions;
    questions.reserve(4);
    for (Token question = 0; question < 4; ++question)
        questions.push_back(begin_search(text + Tokens{question}));
    EXPECT_EQ(await(begin_search(other)).length, 100);
    env.gate.count_down();

    std::vector<kv::Prefix> prefixes;
    prefixes.reserve(questions.size() + 1);
    for (std::future<TierResult>& question : questions) prefixes.push_back(await(std::move(question)));
    prefixes.push_back(await(begin_search(text)));
    for (const kv::Prefix& prefix : prefixes) {
        ASSERT_EQ(prefix.length, 640);
        EXPECT_EQ(prefix.pages, prefixes[0].pages);
        EXPECT_EQ(prefix.checkpoint, prefixes[0].checkpoint);
    }
    EXPECT_TRUE(is_state_of(disk.memory, prefixes[0], text));
    EXPECT_EQ(env.openings, records.size());
}

TEST(Restore, DoesNotShareAPageThatWasReadOnlyInPart) {
    const TempDir home;
    Disk disk(home, dense_shape());
    const Tokens text = random_tokens(64, 1);
    disk.save(text);
    const fs::path last =
        std::ranges::max(disk.records(), {}, [](const fs::path& file) { return fs::file_size(file); });
    flip(last, fs::file_size(last) / 2);
    const TierResult part = disk.search(text);
    ASSERT_EQ(part.prefix.value_or(kv::Prefix()).length, 16);
    disk.save(text);
    EXPECT_EQ(disk.resume(text), 64);
}

TEST(Restore, OnePrefillHealsAnyHalfOfAHybridsRecords) {
    const std::vector<std::function<void(const fs::path&)>> damages{
        [](const fs::path& file) { fs::resize_file(file, fs::file_size(file) / 2); },
        [](const fs::path& file) { flip(file, fs::file_size(file) / 2); },
        [](const fs::path& file) { fs::remove(file); },
    };
    const Tokens text = random_tokens(300, 1);
    for (unsigned seed = 0; seed < 30; ++seed) {
        const TempDir home;
        Disk disk(home, hybrid_shape());
        // Without a checkpoint, a search reads no page, and so finds no damage.
        disk.save(text, seed % 5 == 0 ? std::vector<size_t>{} : std::vector<size_t>{290, 299});
        std::vector<fs::path> records(std::from_range, disk.records());
        std::ranges::shuffle(records, std::mt19937(seed));
        std::ranges::for_each(std::span(records).first(records.size() / 2), damages[seed % 3]);

        const size_t resumed = disk.resume(text);
        disk.disk_cache.save(marked_snapshot(disk.memory, text, {290, 299}), resumed);
        disk.disk_cache.flush();
        ASSERT_EQ(disk.resume(text), 299) << "seed " << seed;
    }
}

}  // namespace
}  // namespace reprise::disk
