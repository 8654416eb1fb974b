#include "sampling/stop_strings.h"

#include <gtest/gtest.h>

namespace reprise::sampling {
namespace {

TEST(StopStringFilter, HoldsBackWhatMayBecomeAStopString) {
    StopStringFilter stream({"END", ""});
    EXPECT_EQ(stream.add("an E"), "an ");
    EXPECT_EQ(stream.add("N"), "");
    EXPECT_EQ(stream.add("E"), "EN");
    EXPECT_EQ(stream.stop(), std::nullopt);
    EXPECT_EQ(stream.add("ND and more"), "");
    EXPECT_EQ(stream.stop(), "END");
}

TEST(StopStringFilter, StopsAtTheEarliestOfSeveral) {
    StopStringFilter stream({"c", "bcd"});
    EXPECT_EQ(stream.add("abcd"), "a");
    EXPECT_EQ(stream.stop(), "bcd");
}

TEST(StopStringFilter, SendsWholeCharactersAndRepairsTheRest) {
    StopStringFilter stream({});
    EXPECT_EQ(stream.add("a\xE2\x82"), "a");
    EXPECT_EQ(stream.add("\xAC\xFF\xF0"), "\u20ac\uFFFD");
    EXPECT_EQ(stream.finish(), "\uFFFD");
}

}  // namespace
}  // namespace reprise::sampling
