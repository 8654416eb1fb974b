#include "documents/search/passages.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <random>

#include "base/utf8.h"
#include "documents/search/boundaries.h"
#include "documents/search/terms.h"

namespace reprise::documents {
namespace {

using testing::ElementsAre;

std::string repeated_text(std::string_view text, size_t count) {
    std::string all;
    while (count-- > 0) all += text;
    return all;
}

std::vector<std::string_view> pieces_between(std::string_view text, Break weakest) {
    std::vector<std::string_view> pieces;
    size_t start = 0;
    for (const Boundary& boundary : find_boundaries(text)) {
        if (boundary.kind < weakest) continue;
        pieces.push_back(without_margins(text.substr(start, boundary.offset - start)));
        start = boundary.offset;
    }
    pieces.push_back(without_margins(text.substr(start)));
    return pieces;
}

TEST(Boundaries, ASentenceRunsOnOverWrappedLinesAndAbbreviations) {
    EXPECT_THAT(pieces_between("Mr. J. Smith paid\n3.5 pounds. He left.\r\nShe stayed.", Break::sentence),
                ElementsAre("Mr. J. Smith paid\n3.5 pounds.", "He left.", "She stayed."));
    EXPECT_THAT(pieces_between("猫在睡觉。狗在叫！", Break::sentence), ElementsAre("猫在睡觉。", "狗在叫！"));
}

TEST(Boundaries, ItemsAndRowsAreSentences) {
    EXPECT_THAT(pieces_between("Bring:\n- tea\n  and milk\n2. Cups\n| a | b |\n| c | d |", Break::sentence),
                ElementsAre("Bring:", "- tea\n  and milk", "2. Cups", "| a | b |", "| c | d |"));
}

TEST(Boundaries, FindsHeadingsOutsideCode) {
    EXPECT_THAT(pieces_between("Intro\n## One\n```\n# comment\n```\n\nTwo\n===\n#hashtag", Break::heading),
                ElementsAre("Intro", "## One\n```\n# comment\n```", "Two\n===\n#hashtag"));
    EXPECT_THAT(find_boundaries("a\n\n### b"), ElementsAre(Boundary{3, Break::heading, 3}));
}

TEST(Boundaries, ARunWithoutSpacesIsCutBetweenGraphemes) {
    EXPECT_EQ(word_break_before("ab cd", 4), 3);
    EXPECT_EQ(word_break_before("ae\u0301b", 2), 1);
    EXPECT_EQ(word_break_before("ae\u0301b", 4), 4);
    EXPECT_EQ(word_break_before("猫猫", 1), 3);
}

TEST(Passages, TakeWholeParagraphsAndElseWholeSentences) {
    const std::string paragraph = repeated_text("The cat sleeps on the mat. ", 33) + "End.";
    const std::string two = paragraph + "\n\n" + paragraph;
    EXPECT_THAT(split_passages(two + "\n\n" + paragraph + "\n"), ElementsAre(two, paragraph));

    const std::string long_one = repeated_text("The cat sleeps on the mat. ", 100);
    EXPECT_THAT(split_passages(long_one),
                testing::AllOf(testing::SizeIs(2), testing::Each(testing::StartsWith("The cat"))));
}

TEST(Passages, StartAtHeadingsAndPages) {
    EXPECT_THAT(split_passages("# Lease\n\n## Rent\n\nIt is due.\n\n## Pets\n\nNone."),
                ElementsAre("# Lease\n\n## Rent\n\nIt is due.", "## Pets\n\nNone."));
    EXPECT_THAT(split_passages("One and two.", std::array<size_t, 4>{0, 4, 4, 12}),
                ElementsAre("One", "and two."));
}

TEST(Passages, HoldAllOfAnyTextWithinTheLimit) {
    constexpr auto kPieces =
        std::to_array<std::string_view>({"word", " ", ". A", "\n", "\n\n", "\n# ", "猫", "。", "\u0301", "😀",
                                         "\r\n", "```", "\n---\n", "\n- "});
    std::mt19937 random(1);
    for (int trial = 0; trial < 30; ++trial) {
        std::string text;
        for (int piece = 0; piece < 30; ++piece)
            text += repeated_text(kPieces.at(random() % kPieces.size()), random() % 12 == 0 ? 2100 : 1);
        const char* done = text.data();
        for (const std::string_view passage : split_passages(text)) {
            ASSERT_LE(done, passage.data());
            ASSERT_EQ(without_margins({done, static_cast<size_t>(passage.data() - done)}), "");
            ASSERT_TRUE(utf8::is_valid(passage));
            ASSERT_LE(count_code_points(passage), kMaxPassageCodePoints);
            done = passage.data() + passage.size();
        }
        ASSERT_EQ(without_margins({done, text.data() + text.size()}), "");
    }
}

TEST(Terms, AreTheSameForSpellingsAndInflections) {
    for (const auto& [one, other] : std::to_array<std::pair<std::string_view, std::string_view>>({
             {"CAFÉ Straße ﬁle", "cafe\u0301 STRASSE file"},
             {"Łódź İSTANBUL ırmak", "lodz istanbul IRMAK"},
             {"taxes cats walking connected Katzen", "tax cat walk connection Katze"},
             {"книга ΟΔΌΣ", "книгах οδος"},
             {"وَالْكِتَاب", "كتاب"},
             {"ＡＢＣ１２ ｶﾀｶﾅ", "abc12 カタカナ"},
         })) {
        EXPECT_EQ(terms_of(one), terms_of(other)) << one;
    }
    EXPECT_NE(terms_of("INV20240001"), terms_of("INV20240002"));
    EXPECT_NE(terms_of("कम"), terms_of("काम"));
}

TEST(Terms, DivideScriptsThatHaveNoSpaces) {
    EXPECT_THAT(terms_of("熊猫2只"), ElementsAre("熊", "熊猫", "猫", "2", "只"));
    EXPECT_THAT(terms_of("แมวกินปลา"), ElementsAre("แมว", "กิน", "ปลา"));
}

}  // namespace
}  // namespace reprise::documents
