#include "documents/document_store.h"

#include <fstream>
#include <future>
#include <iterator>

#include "base/sqlite.h"
#include "refusal.h"
#include "temp_dir.h"

namespace reprise::documents {
namespace {

using namespace std::string_view_literals;
using testing::ElementsAre;
using testing::Field;

class DocumentStoreTest : public testing::Test {
protected:
    [[nodiscard]] std::filesystem::path store() const { return folder_.path() / "store"; }
    [[nodiscard]] std::filesystem::path file() const { return store() / "documents.db"; }

private:
    TempDir folder_;
};

TEST_F(DocumentStoreTest, KeepsATextByteForByteAcrossOpenings) {
    const std::string_view text = "\uFEFFa\r\n\0b"sv;
    DocumentStore(store()).put("default", "notes", text);
    const Document found = DocumentStore(store()).get("default", "notes");
    EXPECT_EQ(found.text, text);
    EXPECT_EQ(found.info.bytes, text.size());
}

TEST_F(DocumentStoreTest, SaysWhetherATextWasReplaced) {
    DocumentStore documents(store());
    EXPECT_EQ(documents.put("default", "notes", "one").change, Change::added);
    EXPECT_EQ(documents.put("default", "notes", "one").change, Change::none);
    EXPECT_EQ(documents.put("default", "notes", "two").change, Change::replaced);
    EXPECT_EQ(documents.get("default", "notes").text, "two");
}

TEST_F(DocumentStoreTest, KeepsTenantsApart) {
    DocumentStore documents(store());
    documents.put("a", "shared", "of a");
    documents.put("a", "own", "of a");
    documents.put("b", "shared", "of b");
    EXPECT_THAT(documents.list("a"),
                ElementsAre(Field(&DocumentInfo::id, "own"), Field(&DocumentInfo::id, "shared")));
    EXPECT_THAT([&] { documents.get("b", "own"); }, is_refused("\"own\"", ErrorKind::not_found));
    EXPECT_THAT([&] { documents.remove("b", "own"); }, is_refused("\"own\"", ErrorKind::not_found));

    documents.remove("b", "shared");
    EXPECT_TRUE(documents.list("b").empty());
    EXPECT_EQ(documents.get("a", "shared").text, "of a");
}

TEST_F(DocumentStoreTest, MakesNoFileUntilThereIsADocumentAndThenSeesAnothersFile) {
    DocumentStore early(store());
    EXPECT_TRUE(early.list("default").empty());
    EXPECT_FALSE(exists(store()));
    DocumentStore(store()).put("default", "notes", "text");
    EXPECT_EQ(early.get("default", "notes").text, "text");
}

TEST_F(DocumentStoreTest, RefusesANewerSchemaAndLeavesItAlone) {
    DocumentStore(store()).put("default", "notes", "text");
    sqlite::Database(file()).script("PRAGMA user_version = 99");
    EXPECT_THAT([&] { const DocumentStore documents(store()); },
                is_refused("newer Reprise", ErrorKind::unsupported));
    EXPECT_EQ(sqlite::Database(file()).integer("PRAGMA user_version"), 99);
}

TEST_F(DocumentStoreTest, RefusesTheSchemaFromBeforeTheFirstReleaseAndLeavesItAlone) {
    create_directories(store());
    sqlite::Database(file()).script("CREATE TABLE documents (tenant, id, text); PRAGMA user_version = 1");
    EXPECT_THAT([&] { const DocumentStore documents(store()); },
                is_refused("schema 1", ErrorKind::unsupported));
    EXPECT_EQ(sqlite::Database(file()).integer("PRAGMA user_version"), 1);
}

TEST_F(DocumentStoreTest, RefusesADamagedFileAndLeavesItAlone) {
    create_directories(store());
    std::ofstream(file()) << std::string(1000, 'x');
    EXPECT_THAT([&] { const DocumentStore documents(store()); },
                is_refused("backup", ErrorKind::unavailable));
    EXPECT_EQ(file_size(file()), 1000);
}

TEST_F(DocumentStoreTest, DamageAnywhereIsReportedOrHarmlessAndNeverWrittenOver) {
    const std::string text = std::string(20'000, 't');
    DocumentStore(store()).put("default", "notes", text);
    const auto content = [&] {
        std::ifstream in(file(), std::ios::binary);
        return std::string(std::istreambuf_iterator<char>(in), {});
    };
    const std::string valid = content();
    size_t reports = 0;
    for (size_t at = 0; at < valid.size(); at += 509) {
        std::string damaged = valid;
        damaged.replace(at, 16, std::min<size_t>(16, valid.size() - at), '\xFF');
        std::ofstream(file(), std::ios::binary) << damaged;
        try {
            EXPECT_EQ(DocumentStore(store()).get("default", "notes").text, text) << at;
        } catch (const Error& error) {
            EXPECT_THAT(error.what(), testing::HasSubstr("backup")) << at;
            ++reports;
        }
        ASSERT_EQ(content(), damaged) << at;
    }
    EXPECT_GT(reports, text.size() / 509);
}

TEST_F(DocumentStoreTest, AListenerHearsOfItsOwnChangesAtOnceAndOfAnothersSoon) {
    DocumentStore documents(store());
    std::vector<Invalidation> heard;
    std::promise<void> of_another;
    const std::shared_ptr<void> watch = documents.watch([&](const Invalidation& invalidation) {
        heard.push_back(invalidation);
        if (invalidation.name == name_of("default", "theirs")) of_another.set_value();
    });
    const int64_t first = documents.put("default", "notes", "one").info.version;
    documents.put("default", "notes", "one", {.use = "completion"});
    EXPECT_TRUE(heard.empty());
    documents.put("default", "notes", "two", {}, {}, Tokens{7});
    ASSERT_EQ(heard.size(), 1);
    EXPECT_TRUE(heard[0].covers({.name = name_of("default", "notes"), .version = first}));
    EXPECT_EQ(heard[0].successor, Tokens{7});

    DocumentStore other(store());
    other.put("default", "theirs", "text");
    other.remove("default", "theirs");
    EXPECT_EQ(of_another.get_future().wait_for(std::chrono::seconds(30)), std::future_status::ready);
}

TEST(DocumentId, IsShortPrintableUtf8) {
    EXPECT_NO_THROW(require_valid_id("reports/\u00e9t\u00e9 2026.md"));
    EXPECT_NO_THROW(require_valid_id(std::string(255, 'a')));
    for (const std::string& id : std::vector<std::string>{"", std::string(256, 'a'), "a\nb", "\xE9"}) {
        EXPECT_THAT([&] { require_valid_id(id); }, is_refused("id must be"));
    }
}

}  // namespace
}  // namespace reprise::documents
