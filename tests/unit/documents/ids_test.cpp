#include "documents/ids.h"

#include "refusal.h"

namespace reprise::documents {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

std::vector<DocumentInfo> shelf_of_ids() {
    std::vector<DocumentInfo> shelf;
    for (const char* id :
         {"cafe\u0301.md", "notes/a.md", "notes/data.md", "notes/deep/a.md", "scan1.pdf", "scan[1].pdf"})
        shelf.push_back({.id = id});
    shelf.push_back({.id = "file-7", .metadata = {.filename = "Budget 2026.xlsx"}});
    return shelf;
}

std::vector<std::string> ids_matching(std::string_view pattern) {
    const std::vector<DocumentInfo> shelf = shelf_of_ids();
    std::vector<std::string> ids;
    for (const DocumentInfo* info : find_matching(shelf, pattern)) ids.push_back(info->id);
    return ids;
}

TEST(Glob, AStarCrossesFoldersAndTwoStandForWholeOnes) {
    EXPECT_THAT(ids_matching("notes/*"), ElementsAre("notes/a.md", "notes/data.md", "notes/deep/a.md"));
    EXPECT_THAT(ids_matching("notes/**/a.md"), ElementsAre("notes/a.md", "notes/deep/a.md"));
    EXPECT_THAT(ids_matching("**/scan?.pdf"), ElementsAre("scan1.pdf"));
    EXPECT_THAT(ids_matching("NOTES/*"), IsEmpty());
    EXPECT_THAT(ids_matching("notes"), IsEmpty());
}

TEST(Glob, AnIdWinsOverItsReadingAsAGlob) {
    EXPECT_THAT(ids_matching("scan[1].pdf"), ElementsAre("scan[1].pdf"));
    EXPECT_THAT(ids_matching("scan[12].pdf"), ElementsAre("scan1.pdf"));
    EXPECT_THAT(ids_matching("scan\\[*"), ElementsAre("scan[1].pdf"));
}

TEST(Glob, AnAccentedLetterIsOneCharacterInEitherForm) {
    for (const char* pattern :
         {"caf\u00e9.md", "caf\u00e9*", "cafe\u0301*", "caf?.md", "caf[\u00e8\u00e9].md"})
        EXPECT_THAT(ids_matching(pattern), ElementsAre("cafe\u0301.md")) << pattern;
    EXPECT_THAT(ids_matching("cafe*"), IsEmpty());
}

TEST(Glob, OneThatWouldBeCostlyIsRefused) {
    EXPECT_THAT([] { ids_matching(std::string(2000, '*')); }, is_refused("1,024 bytes"));
    EXPECT_THAT([] { ids_matching("**/**/**/**/**/a"); }, is_refused("four times"));
}

TEST(NearMiss, IsSuggestedOnlyIfItIsClose) {
    const std::vector<DocumentInfo> shelf = shelf_of_ids();
    const std::vector<std::pair<std::string, std::string>> advice{
        {"notes/dtaa.md", R"(mean "notes/data.md"?)"},
        {"DATA", R"(mean "notes/data.md"?)"},
        {"a.md", R"(mean "notes/a.md" or "notes/deep/a.md"?)"},
        {"cafe.md", "mean \"cafe\u0301.md\"?"},
        {"budget 2026.xlsx", R"(mean "file-7" (Budget 2026.xlsx)?)"},
        {"notes", R"(mean "notes/*"?)"},
        {"minutes.txt", "doc ls"}};
    for (const auto& [name, expected] : advice)
        EXPECT_THAT([&] { fail_unknown(name, shelf); }, is_refused(expected, ErrorKind::not_found)) << name;
}

TEST(PageAt, CountsFromOneAndPassesOverEmptyPages) {
    const DocumentInfo info{.metadata = {.file = {.page_starts = {0, 4, 4}}}};
    EXPECT_EQ(page_at(info, 3), 1);
    EXPECT_EQ(page_at(info, 4), 3);
    EXPECT_EQ(page_at({}, 0), std::nullopt);
}

}  // namespace
}  // namespace reprise::documents
