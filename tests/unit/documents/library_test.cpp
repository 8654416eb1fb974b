#include "documents/library.h"

#include <fstream>

#include "refusal.h"
#include "temp_dir.h"

namespace reprise::documents {
namespace {

using namespace std::string_view_literals;
using testing::ElementsAre;
using testing::Field;

class LibraryTest : public testing::Test {
protected:
    [[nodiscard]] std::filesystem::path store() const { return folder_.path() / "store"; }
    [[nodiscard]] std::filesystem::path file() const { return store() / "documents.db"; }

private:
    TempDir folder_;
};

TEST_F(LibraryTest, KeepsATextByteForByteAcrossOpenings) {
    const std::string_view text = "\uFEFFa\r\n\0b"sv;
    Library(store()).put("default", "notes", text);
    const Document found = Library(store()).get("default", "notes");
    EXPECT_EQ(found.text, text);
    EXPECT_EQ(found.entry.bytes, text.size());
}

TEST_F(LibraryTest, SaysWhetherATextWasReplaced) {
    Library library(store());
    EXPECT_EQ(library.put("default", "notes", "one").change, Change::added);
    EXPECT_EQ(library.put("default", "notes", "one").change, Change::none);
    EXPECT_EQ(library.put("default", "notes", "two").change, Change::replaced);
    EXPECT_EQ(library.get("default", "notes").text, "two");
}

TEST_F(LibraryTest, KeepsTenantsApart) {
    Library library(store());
    library.put("a", "shared", "of a");
    library.put("a", "own", "of a");
    library.put("b", "shared", "of b");
    EXPECT_THAT(library.list("a"), ElementsAre(Field(&Entry::id, "own"), Field(&Entry::id, "shared")));
    EXPECT_THAT([&] { library.get("b", "own"); }, is_refused("\"own\"", Fault::not_found));
    EXPECT_THAT([&] { library.remove("b", "own"); }, is_refused("\"own\"", Fault::not_found));

    library.remove("b", "shared");
    EXPECT_TRUE(library.list("b").empty());
    EXPECT_EQ(library.get("a", "shared").text, "of a");
}

TEST_F(LibraryTest, MakesNoFileUntilThereIsADocumentAndThenSeesAnothersFile) {
    Library early(store());
    EXPECT_TRUE(early.list("default").empty());
    EXPECT_FALSE(exists(store()));
    Library(store()).put("default", "notes", "text");
    EXPECT_EQ(early.get("default", "notes").text, "text");
}

TEST_F(LibraryTest, RefusesANewerSchemaAndLeavesItAlone) {
    Library(store()).put("default", "notes", "text");
    sqlite::Database(file()).script("PRAGMA user_version = 2");
    EXPECT_THAT([&] { const Library library(store()); }, is_refused("newer Reprise", Fault::unsupported));
    EXPECT_EQ(sqlite::Database(file()).integer("PRAGMA user_version"), 2);
}

TEST_F(LibraryTest, RefusesADamagedFileAndLeavesItAlone) {
    create_directories(store());
    std::ofstream(file()) << std::string(1000, 'x');
    EXPECT_THAT([&] { const Library library(store()); }, is_refused("backup", Fault::unavailable));
    EXPECT_EQ(file_size(file()), 1000);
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
