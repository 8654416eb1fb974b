// What an invalidation leaves, which must be the same in every tier.

#include <gtest/gtest.h>

#include "cache/disk/maintenance.h"
#include "cache/ram/prefix_tree.h"
#include "cache/remote/removal.h"
#include "cache/remote/tier.h"
#include "disk.h"
#include "memory_bucket.h"

namespace reprise {
namespace {

enum class Where : uint8_t { ram, disk, remote };

class Invalidating : public testing::TestWithParam<Where> {
protected:
    static constexpr size_t kHead = 5;

    void add(const Tokens& tokens, std::vector<DocumentSpan> documents = {}) {
        kv::Snapshot snapshot = marked_snapshot(store_.memory, tokens);
        snapshot.documents = std::move(documents);
        GetParam() == Where::ram ? tree_.insert(snapshot) : store_.save(snapshot);
    }

    void add_document(const std::string& id, const Tokens& body, const Tokens& after = {}) {
        add(opening + body + after, {span_of(id, kHead, kHead + body.size())});
    }

    void invalidate(const Invalidation& invalidation) {
        tree_.forget(invalidation);
        disk::forget(store_.folder, invalidation);
        remote::MemoryBucket bucket(remote_);
        remote::purge(bucket, invalidation, {});
        EXPECT_TRUE(disk::verify(store_.folder).is_clean());
    }

    /// The tokens after the opening that are still there, having checked their state.
    size_t left_of(const Tokens& body) {
        const Tokens tokens = opening + body;
        size_t length = 0;
        if (GetParam() == Where::ram) {
            const kv::Prefix prefix = tree_.find({"default"}, tokens, tokens.size()).prefix;
            EXPECT_TRUE(is_state_of(store_.memory, prefix, tokens));
            length = prefix.length;
        } else {
            length = store_.resume(tokens);
        }
        return length - std::min(length, kHead);
    }

    [[nodiscard]] size_t remote_objects() const { return remote_.objects.size(); }

    Tokens opening = random_tokens(kHead, 1);
    Tokens text = random_tokens(300, 2);
    Tokens question = random_tokens(200, 3);

private:
    TempDir home_;
    remote::MemoryRemote remote_;
    disk::Disk store_{home_,
                      dense_shape(),
                      {.bytes = GetParam() == Where::disk ? 100 * kMiB : 0},
                      "model",
                      [this](kv::KvPool& memory) -> std::unique_ptr<disk::LowerTier> {
                          if (GetParam() != Where::remote) return nullptr;
                          return remote::make_tier(remote::MemoryBucket::link(remote_), memory);
                      }};
    cache::PrefixTree tree_{dense_shape(), {}};
};

INSTANTIATE_TEST_SUITE_P(InEveryTier, Invalidating, testing::Values(Where::ram, Where::disk, Where::remote));

TEST_P(Invalidating, RemovesTheTextItsQuestionsAndItsQuotations) {
    const Tokens quotation = head(text, 150) + question;
    add_document("manual", text);
    add_document("manual", text, question);
    add(opening + text + random_tokens(100, 4));
    add(opening + quotation);
    ASSERT_EQ(left_of(text + question), 500);
    invalidate(invalidation_of("manual"));
    EXPECT_EQ(left_of(text + question), 0);
    EXPECT_EQ(left_of(quotation), 0);
    EXPECT_EQ(remote_objects(), 0);
}

TEST_P(Invalidating, LeavesPromptsThatOnlyHappenToStartAlike) {
    const Tokens earlier = head(text, 2) + question;
    const Tokens later = head(text, 13) + question;
    add(opening + earlier);
    add_document("manual", text);
    add(opening + later);
    invalidate(invalidation_of("manual"));
    EXPECT_EQ(left_of(earlier), earlier.size());
    EXPECT_EQ(left_of(later), later.size());
    EXPECT_EQ(left_of(text), 13);
}

TEST_P(Invalidating, RemovesEvenTheShortestText) {
    add_document("note", head(text, 2), question);
    invalidate(invalidation_of("note"));
    EXPECT_EQ(left_of(head(text, 2) + question), 0);
}

TEST_P(Invalidating, LeavesWhatAnotherDocumentHasUntilThatGoesToo) {
    const Tokens sister = head(text, 150) + random_tokens(100, 4);
    add_document("manual", text, question);
    add_document("twin", text);
    add_document("sister", sister);
    invalidate(invalidation_of("manual"));
    EXPECT_EQ(left_of(text + question), 500);
    invalidate(invalidation_of("twin"));
    EXPECT_EQ(left_of(text), 150);
    EXPECT_EQ(left_of(sister), sister.size());
    invalidate(invalidation_of("sister"));
    EXPECT_EQ(left_of(sister), 0);
}

TEST_P(Invalidating, ATwinInheritsAllOfTheStateUntilItGoesToo) {
    add_document("manual", text, question);
    Invalidation invalidation = invalidation_of("manual");
    invalidation.twin = span_of("twin", 0, 0);
    invalidate(invalidation);
    EXPECT_EQ(left_of(text + question), 500);
    invalidate(invalidation_of("twin"));
    EXPECT_EQ(left_of(text), 0);
}

TEST_P(Invalidating, ATextThatWasNotStoredGoesWithItsDocumentAndProtectsNothing) {
    const auto add_unstored = [&](const Tokens& body, std::string_view content) {
        const DocumentName name = name_of_text("default", digest_of_text(content));
        add(opening + body, {{.name = name, .begin = kHead, .end = kHead + body.size(), .is_stored = false}});
        return name;
    };
    const Tokens edited = head(text, 150) + random_tokens(100, 4);
    add_unstored(edited, "edited");
    add_unstored(question, "other");
    Invalidation invalidation = invalidation_of("manual");
    invalidation.text = add_unstored(text, "text");
    invalidate(invalidation);
    EXPECT_EQ(left_of(text), 0);
    EXPECT_EQ(left_of(edited), 0);
    EXPECT_EQ(left_of(question), question.size());
}

TEST_P(Invalidating, ADocumentThatWasReadAfterItDoesNotProtectIt) {
    const Tokens second = random_tokens(100, 4);
    add(opening + text + second,
        {span_of("manual", kHead, kHead + 300), span_of("second", kHead + 300, kHead + 400)});
    add_document("second", second);
    invalidate(invalidation_of("manual"));
    EXPECT_EQ(left_of(text + second), 0);
    EXPECT_EQ(left_of(second), 100);
}

TEST_P(Invalidating, AReplacementKeepsTheCommonStartForTheNewVersion) {
    Tokens edited = text;
    edited[200] = 0;
    add_document("manual", text, question);
    invalidate(invalidation_of("manual", edited));
    // A remote holds whole pages.
    const size_t common = GetParam() == Where::remote ? 192 - kHead : 200;
    EXPECT_EQ(left_of(text), common);
    invalidate(invalidation_of("manual"));  // As when another process repeats it.
    EXPECT_EQ(left_of(edited), common);
    invalidate(invalidation_of("manual", {}, 3));
    EXPECT_EQ(left_of(edited), 0);
}

}  // namespace
}  // namespace reprise
