#include "cache/ram/prefix_tree.h"

#include <gtest/gtest.h>

#include "marked_state.h"

namespace reprise::cache {
namespace {

struct Fixture {
    explicit Fixture(const kv::KvSpec& shape, PrefixTree::Limits limits = {})
        : memory(shape), tree(shape, limits) {}

    void add(const Tokens& tokens, const std::vector<size_t>& checkpoints = {},
             Priority priority = Priority::newest) {
        tree.insert(marked_snapshot(memory, tokens, checkpoints, priority));
    }

    /// Where `prompt` resumes, having checked the state there.
    size_t resume(const Tokens& prompt) {
        const TreeMatch match = tree.find({"default"}, prompt, prompt.size());
        EXPECT_TRUE(is_state_of(memory, match.prefix, prompt));
        return match.prefix.length;
    }

    kv::KvPool memory;
    PrefixTree tree;
};

TEST(PrefixTree, MatchesToTheTokenAndOnlyForItsTenant) {
    Fixture cache(dense_shape());
    const Tokens text = random_tokens(200, 1);
    cache.add(text);
    for (size_t length = 0; length <= text.size(); ++length)
        ASSERT_EQ(cache.resume(head(text, length) + Tokens{0}), length);
    EXPECT_EQ(cache.tree.find({"default"}, text, 199).prefix.length, 199);
    EXPECT_EQ(cache.tree.find({"default"}, head(text, 70) + Tokens{0}, 70).continuation,
              Tokens(text.begin() + 70, text.begin() + 70 + kSampleTokens));
    EXPECT_EQ(cache.tree.find({"default"}, text + Tokens{0}, 200).continuation, Tokens());
    EXPECT_EQ(cache.tree.find({"other"}, text, 199).held, 0);
}

TEST(PrefixTree, HoldsAGrowingSequenceOnce) {
    Fixture cache(dense_shape());
    const Tokens text = random_tokens(256, 1);
    for (size_t length = 1; length <= text.size(); length += 5) cache.add(head(text, length));
    EXPECT_EQ(cache.memory.full().pages_held(), 4);
}

TEST(PrefixTree, EvictsLeastRecentlyUsedLeavesFirstAndProtectsDocuments) {
    Fixture cache(dense_shape(100));
    const size_t page = cache.memory.shape().full.page_bytes() + 1000;
    const Tokens document = random_tokens(128, 1);
    const Tokens used = random_tokens(128, 2);
    const Tokens stale = random_tokens(128, 3);
    kv::Snapshot stored = marked_snapshot(cache.memory, document);
    stored.documents = {span_of("manual", 0, 128)};
    cache.tree.insert(stored);
    cache.add(used);
    cache.add(stale);
    cache.resume(used);

    cache.tree.trim(5 * page);
    EXPECT_EQ(cache.resume(stale), 64);
    EXPECT_EQ(cache.resume(used), 128);
    cache.add(stale);
    cache.tree.trim(4 * page);
    EXPECT_EQ(cache.resume(used), 0);
    EXPECT_EQ(cache.resume(document), 128);

    cache.add(used);
    cache.tree.forget(invalidation_of("manual"));
    EXPECT_EQ(cache.resume(document), 0);
    EXPECT_EQ(cache.resume(used), 128);
}

TEST(PrefixTree, ForgetsATenantsDocumentUnderEverySetOfAdapters) {
    kv::KvPool memory(dense_shape());
    PrefixTree tree(memory.shape(), {});
    const Tokens text = random_tokens(64, 1);
    const CacheScope stranger{.tenant = "other"};
    const CacheScope adapted{.tenant = "default", .adapters = {{.scale = 1}}};
    for (const CacheScope& scope : {stranger, adapted}) {
        kv::Snapshot document = marked_snapshot(memory, text);
        document.scope = scope;
        document.documents = {span_of("manual", 0, 64)};
        tree.insert(document);
    }
    EXPECT_EQ(tree.resumable(adapted, text), 64);
    EXPECT_EQ(tree.resumable({"default"}, text), 0);

    tree.forget(invalidation_of("manual"));
    EXPECT_EQ(tree.resumable(adapted, text), 0);
    EXPECT_EQ(tree.resumable(stranger, text), 64);
}

TEST(PrefixTree, DoesNotCountPagesInUse) {
    Fixture cache(dense_shape(100));
    const kv::Snapshot running = marked_snapshot(cache.memory, random_tokens(640, 1));
    cache.tree.insert(running);
    const size_t page = cache.memory.shape().full.page_bytes();
    cache.tree.trim(page, running.pages);
    EXPECT_EQ(cache.resume(running.tokens), 640);
    cache.tree.trim(page);
    EXPECT_EQ(cache.resume(running.tokens), 0);
}

TEST(PrefixTree, ResumesAtTheLastCheckpointOnItsOwnPath) {
    Fixture cache(hybrid_shape());
    const Tokens text = random_tokens(400, 1);
    cache.add(text, {70, 300});
    cache.add(head(text, 80) + random_tokens(40, 2), {100});
    EXPECT_EQ(cache.resume(text), 300);
    EXPECT_EQ(cache.resume(head(text, 299)), 70);
    EXPECT_EQ(cache.resume(head(text, 69)), 0);
    EXPECT_EQ(cache.tree.find({"default"}, head(text, 299), 298).held, 299);
}

TEST(PrefixTree, LimitsCheckpointsOnAPathAndPinsOverall) {
    Fixture cache(hybrid_shape(), {.checkpoints_on_path = 2, .pins = 1});
    const Tokens text = random_tokens(400, 1);
    cache.add(text, {100}, Priority::pin);
    cache.add(text, {200}, Priority::interval);
    EXPECT_EQ(cache.resume(text), 200);
    cache.add(text, {300}, Priority::newest);
    EXPECT_EQ(cache.resume(head(text, 250)), 100);
    cache.add(random_tokens(50, 2), {40}, Priority::pin);
    EXPECT_EQ(cache.resume(head(text, 250)), 0);
    EXPECT_EQ(cache.resume(text), 300);
}

TEST(PrefixTree, OffersOnlyTheNewestCheckpointsForSavingAndEachOnce) {
    Fixture cache(hybrid_shape());
    const Tokens text = random_tokens(400, 1);
    cache.add(text, {50}, Priority::interval);
    cache.add(head(text, 200), {200});
    cache.tree.insert(marked_snapshot(cache.memory, text, {399, 400}), {.start = 399});
    const std::vector<kv::Snapshot> unsaved = cache.tree.take_unsaved();
    ASSERT_EQ(unsaved.size(), 2);
    EXPECT_EQ(unsaved[0].tokens, head(text, 399));
    EXPECT_TRUE(
        is_state_of(cache.memory, {399, unsaved[0].pages, unsaved[0].checkpoints[0].checkpoint}, text));
    EXPECT_TRUE(cache.tree.trim(0).empty());

    cache.add(text, {400});
    EXPECT_EQ(cache.tree.trim(0).size(), 1);
}

TEST(PrefixTree, DropsAnAbandonedAnswerButNoBranchThatWentOn) {
    Fixture cache(hybrid_shape());
    const Tokens text = random_tokens(300, 1);
    const Tokens continued = head(text, 100) + random_tokens(100, 2);
    cache.add(text, {100, 200, 205, 300});
    cache.add(continued, {150, 190, 200});
    cache.tree.drop_abandoned_answer({"default"}, head(text, 202));
    EXPECT_EQ(cache.resume(text), 300);
    cache.tree.drop_abandoned_answer({"default"}, head(text, 202) + Tokens{0});
    cache.tree.drop_abandoned_answer({"default"}, head(continued, 101) + Tokens{0});
    EXPECT_EQ(cache.resume(text), 200);
    EXPECT_EQ(cache.resume(continued), 200);
}

TEST(PrefixTree, StaysRightAndWithinBudgetUnderRandomUse) {
    for (const kv::KvSpec& shape : {dense_shape(), hybrid_shape(), kv::KvSpec{.opaque_bytes = 64}}) {
        Fixture cache(shape, {.checkpoints_on_path = 3});
        std::mt19937 random(1);
        std::vector<Tokens> prompts{Tokens{}};
        for (unsigned round = 0; round < 600; ++round) {
            const Tokens& earlier =
                prompts[prompts.size() - 1 - random() % std::min<size_t>(prompts.size(), 8)];
            const Tokens prompt =
                head(earlier, random() % (earlier.size() + 1)) + random_tokens(1 + random() % 150, round);
            cache.resume(prompt);
            cache.add(prompt, {1 + random() % prompt.size()}, Priority::interval);
            cache.add(prompt, {prompt.size()});
            ASSERT_EQ(cache.resume(prompt), prompt.size());
            const uint64_t budget = random() % 100000;
            cache.tree.trim(budget);
            ASSERT_LE(cache.tree.bytes(), budget);
            ASSERT_LE(cache.memory.bytes_held(), cache.tree.bytes());
            prompts.push_back(prompt);
        }
        cache.tree.trim(0);
        EXPECT_EQ(cache.memory.bytes_held(), 0);
    }
}

}  // namespace
}  // namespace reprise::cache
