#include "documents/search/search_index.h"

#include <fmt/format.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <fstream>
#include <future>
#include <ranges>

#include "base/sqlite.h"
#include "documents/document_store.h"
#include "documents/search/postings.h"
#include "temp_dir.h"

namespace reprise::documents {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

class SearchIndexTest : public testing::Test {
protected:
    std::vector<SearchHit> hits(SearchQuery query) {
        query.limit = 10;
        return index().find("default", query, [](size_t, size_t) {});
    }

    std::vector<std::string> ids(const SearchQuery& query) {
        return {std::from_range, hits(query) | std::views::transform(&SearchHit::document)};
    }

    /// A text's vector points one way if it is about cats, and otherwise the other.
    size_t embed_all(EmbedderId embedder) {
        size_t count = 0;
        const auto embed = [&](std::span<const std::string_view> texts) {
            std::vector<std::vector<float>> vectors;
            for (const std::string_view text : texts) vectors.push_back(text.contains("cat") ? cats : others);
            count += texts.size();
            return vectors;
        };
        index().update("default", [](size_t, size_t) {});
        index().add_vectors("default", embedder, embed, [](size_t, size_t) { return true; });
        return count;
    }

    SearchIndex& index() { return store.search_index(); }

    [[nodiscard]] std::filesystem::path file() const {
        return folder.path() / "search" / (to_hex(tag_of("default")) + ".db");
    }

    [[nodiscard]] std::string file_bytes() const {
        std::ifstream in(file(), std::ios::binary);
        return {std::istreambuf_iterator<char>(in), {}};
    }

    const std::vector<float> cats{3, 0, 1};
    const std::vector<float> others{0, 2, 1};
    TempDir folder;
    DocumentStore store{folder.path()};
};

/// Of a small index FTS5 rewrites what stays, and from a large one it erases what goes.
class ForgettingTest : public SearchIndexTest, public testing::WithParamInterface<int> {};
INSTANTIATE_TEST_SUITE_P(OtherPassages, ForgettingTest, testing::Values(1, 900));

TEST_P(ForgettingTest, LeavesNeitherTheTextNorItsTokensInTheFile) {
    std::string other;
    for (int i = 0; i < GetParam(); ++i) other += fmt::format("# Part {}\nThe end.\n", i);
    store.put("default", "other", other);
    store.put("default", "deleted-id", "The zyzzyva.");
    store.put("default", "replaced", "The quokka.");
    ASSERT_THAT(ids({.text = "zyzzyva quokka"}), testing::SizeIs(2));
    // FTS5 leaves out the start that a token shares with the one before.
    std::vector<std::string> traces{"zyzzyva", "quokka", "deleted-id"};
    for (const QueryTerm& term : query_terms("zyzzyva quokka"))
        traces.push_back(term.first_token.substr(3, 6));
    for (const std::string& trace : traces) ASSERT_THAT(file_bytes(), HasSubstr(trace));

    DocumentStore another_process(folder.path());
    another_process.remove("default", "deleted-id");
    another_process.put("default", "replaced", "The wombat.");
    for (const std::string& trace : traces) EXPECT_FALSE(file_bytes().contains(trace)) << trace;
    EXPECT_THAT(ids({.text = "zyzzyva quokka wombat"}), ElementsAre("replaced"));
    EXPECT_THAT(ids({.text = "end"}), Not(IsEmpty()));
}

TEST_F(SearchIndexTest, IsRebuiltIfItIsMissingDamagedOrOfAnotherFormat) {
    store.put("default", "notes", "The cat sleeps.");
    ASSERT_THAT(ids({.text = "cat"}), ElementsAre("notes"));
    std::filesystem::remove_all(file().parent_path());
    EXPECT_THAT(ids({.text = "cat"}), ElementsAre("notes"));
    std::ofstream(file()) << std::string(9000, 'x');
    EXPECT_THAT(ids({.text = "cat"}), ElementsAre("notes"));
    sqlite::Database(file()).script("UPDATE passages SET text = 'Outdated'; PRAGMA user_version = 1");
    EXPECT_EQ(hits({.text = "cat"}).at(0).text, "The cat sleeps.");
}

TEST_F(SearchIndexTest, ADeletionRemovesAnIndexThatCannotBeChanged) {
    store.put("default", "notes", "The cat sleeps.");
    ASSERT_THAT(ids({.text = "cat"}), ElementsAre("notes"));
    sqlite::Database(file()).script("DROP TABLE vectors");
    store.remove("default", "notes");
    EXPECT_FALSE(std::filesystem::exists(file()));
}

TEST_F(SearchIndexTest, FollowsAChangeThatNoInvalidationAnnounced) {
    store.put("default", "notes", "The cat sleeps.");
    ASSERT_THAT(ids({.text = "cat"}), ElementsAre("notes"));
    sqlite::Database(folder.path() / "documents.db").script("DELETE FROM documents");
    EXPECT_THAT(ids({.text = "cat"}), IsEmpty());
    EXPECT_FALSE(file_bytes().contains("sleeps"));
}

TEST_F(SearchIndexTest, LeavesOutADamagedTextUntilItIsPutAgain) {
    store.put("default", "notes", "The cat sleeps.");
    sqlite::Database(folder.path() / "documents.db").script("UPDATE documents SET text = 'The cat slxxps.'");
    EXPECT_THAT(ids({.text = "cat"}), IsEmpty());
    store.put("default", "notes", "The cat sleeps.");
    EXPECT_EQ(hits({.text = "cat"}).at(0).text, "The cat sleeps.");
}

TEST_F(SearchIndexTest, SearchesInMemoryIfItsFolderCannotBeMade) {
    store.put("default", "notes", "The cat sleeps.");
    std::filesystem::create_symlink("absent/search", file().parent_path());
    EXPECT_THAT(ids({.text = "cat"}), ElementsAre("notes"));
    EXPECT_FALSE(std::filesystem::exists(file()));
}

TEST_F(SearchIndexTest, FindsInflectionsButNotWordsThatOnlyStartAlike) {
    store.put("default", "notes", "International control of connected walking.");
    for (const char* word : {"controls", "connection", "walk"})
        EXPECT_THAT(ids({.text = word}), ElementsAre("notes"));
    EXPECT_THAT(ids({.text = "contract internet"}), IsEmpty());
}

TEST_F(SearchIndexTest, ARareWordCountsAfterAnyNumberOfCommonOnes) {
    std::string common;
    for (int i = 0; i < 130; ++i) common += fmt::format("word{} ", i);
    std::string many;
    for (int i = 0; i < 420; ++i) many += fmt::format("# Part\n{}\n", common);
    store.put("default", "many", many);
    store.put("default", "one", common + "ox");
    EXPECT_EQ(ids({.text = common + "ox"}).at(0), "one");

    std::vector<std::string> scope(600, "unknown");
    scope.emplace_back("one");
    EXPECT_THAT(ids({.text = "word1", .ids = scope}), ElementsAre("one"));
}

TEST_F(SearchIndexTest, GivesThePageAndFollowsNewPageStarts) {
    store.put("default", "notes", "Größe eins. Zwei Katzen.",
              {.file = {.hash = "a", .page_starts = {0, 14}}});
    const SearchHit hit = hits({.text = "Katze"}).at(0);
    EXPECT_EQ(std::tie(hit.text, hit.start, hit.end, hit.byte_start, hit.page),
              std::tuple("Zwei Katzen.", 12U, 24U, 14U, 2U));
    store.put("default", "notes", "Größe eins. Zwei Katzen.", {.file = {.hash = "b", .page_starts = {0}}});
    EXPECT_EQ(hits({.text = "Katze"}).at(0).page, 1U);
}

TEST_F(SearchIndexTest, VectorsFindOtherWordsAndBelongToOneEmbedder) {
    store.put("default", "a", "The dog barks.");
    store.put("default", "b", "The cat sleeps.");
    EXPECT_EQ(embed_all(1), 2);
    EXPECT_THAT(ids({.text = "feline", .embedder = 1, .vector = cats}), ElementsAre("b", "a"));
    EXPECT_THAT(ids({.text = "feline", .embedder = 2, .vector = cats}), IsEmpty());

    store.put("default", "a", "The dog barks.", {.use = "completion"});
    store.put("default", "c", "A feline.");
    EXPECT_EQ(ids({.text = "feline", .embedder = 1, .vector = cats}).at(0), "c")
        << "though it has no vector yet";
    EXPECT_EQ(embed_all(1), 1);
    EXPECT_EQ(embed_all(2), 3);
    store.remove("default", "b");
    EXPECT_EQ(sqlite::Database(file()).integer("SELECT count(*) FROM vectors"), 4);
}

TEST_F(SearchIndexTest, ARerankerOverrulesTheWordsOnlyIfItIsSure) {
    store.put("default", "a", "The cat sleeps on the mat.");
    store.put("default", "b", "The cat eats.");
    const auto favouring_b_by = [](float odds) {
        return [odds](std::span<const SearchHit> given) {
            std::vector<float> all;
            for (const SearchHit& hit : given) all.push_back(hit.document == "b" ? odds : 0);
            return all;
        };
    };
    EXPECT_THAT(ids({.text = "cat sleeps", .rerank = favouring_b_by(0.1F)}), ElementsAre("a", "b"));
    EXPECT_THAT(ids({.text = "cat sleeps", .rerank = favouring_b_by(10)}), ElementsAre("b", "a"));
}

TEST_F(SearchIndexTest, SearchesDuringChangesLeaveNoDeletedText) {
    store.put("default", "kept", "The cat sleeps.");
    ASSERT_THAT(ids({.text = "cat"}), ElementsAre("kept"));
    std::future<void> changes = std::async(std::launch::async, [&] {
        DocumentStore another_process(folder.path());
        for (int i = 0; i < 10; ++i) {
            another_process.put("default", "passing", "The zyzzyva cat.");
            another_process.remove("default", "passing");
            EXPECT_EQ(sqlite::Database(file()).integer("SELECT count(*) FROM passages"), 1);
        }
    });
    while (changes.wait_for(std::chrono::milliseconds(1)) != std::future_status::ready)
        EXPECT_THAT(ids({.text = "cat"}), testing::Contains("kept"));
    changes.get();
}

}  // namespace
}  // namespace reprise::documents
