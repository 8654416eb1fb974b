#include "model/vocabulary/markers.h"

#include <gtest/gtest.h>

#include <ranges>
#include <string>

namespace reprise::model {
namespace {

/// `text` with a ! at each cut inside a marker, and a ^ at each other one.
std::string with_cuts(std::string text, const std::vector<TextRange>& literals) {
    Markers markers;
    for (const char* spelling : {"<s>", "<a<s>>", "\u00abend\u00bb", "#"})
        markers.add(spelling, /*strips_left=*/false);
    markers.add("<mask>", /*strips_left=*/true);
    const std::vector<Markers::Cut> cuts = markers.cuts(text, literals);
    for (const Markers::Cut& cut : std::views::reverse(cuts))
        text.insert(cut.at, cut.inside_marker ? "!" : "^");
    return text;
}

TEST(Markers, AreBrokenOnlyWhereTheyTouchALiteral) {
    EXPECT_EQ(with_cuts("<s>a<s>b<s>", {{.begin = 3, .end = 8}}), "<s>a<!s>b^<s>");
    EXPECT_EQ(with_cuts("a<s>", {{.begin = 0, .end = 2}}), "a<!s>");
    EXPECT_EQ(with_cuts("a<s>", {{.begin = 3, .end = 4}}), "a<!s>");
}

TEST(Markers, AreBrokenBetweenCharactersAndInsideOneAnother) {
    EXPECT_EQ(with_cuts("\u00abend\u00bb#<a<s>>", {{.begin = 0, .end = 14}}), "\u00ab!end\u00bb#<!a<!s>>");
}

TEST(Markers, AreNotCutOffWhereThatWouldChangeATokenOfTheTemplate) {
    EXPECT_EQ(with_cuts("a <mask>b<a<s>>", {}), "a <mask>b^<a<s>>");
}

TEST(Markers, DoNotIncludeUserDefinedTokensThatAreOrdinaryText) {
    for (const char* spelling : {"<tool_call>", "</think>", "[TOOL_CALLS]"})
        EXPECT_TRUE(Markers::looks_like_one(spelling));
    for (const char* spelling : {"    ", "\n\n", "<table>", "</td>"})
        EXPECT_FALSE(Markers::looks_like_one(spelling));
}

}  // namespace
}  // namespace reprise::model
