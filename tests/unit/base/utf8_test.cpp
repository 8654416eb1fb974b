#include "base/utf8.h"

#include <gtest/gtest.h>

#include <random>

namespace reprise::utf8 {
namespace {

TEST(Utf8, AcceptsEveryLengthOfCharacter) {
    EXPECT_TRUE(is_valid("a\u00e9\u20ac\U0001F600"));
}

TEST(Utf8, RejectsOverlongFormsSurrogatesAndCutCharacters) {
    for (const char* text :
         {"\xC0\x80", "\xE0\x80\x80", "\xED\xA0\x80", "\xF4\x90\x80\x80", "\xE2\x82", "\x80"}) {
        EXPECT_FALSE(is_valid(text));
        EXPECT_TRUE(is_valid(repair(text)));
    }
}

TEST(Utf8, RepairingByteByByteEqualsRepairingWhole) {
    const std::string_view alphabet = "a\x80\x90\xA0\xC3\xE0\xE2\xED\xF0\xF4\xFF";
    std::mt19937 random(1);
    for (int round = 0; round < 2000; ++round) {
        std::string whole;
        std::string held;
        std::string joined;
        for (int i = 0; i < 8; ++i) {
            whole += alphabet[random() % alphabet.size()];
            held += whole.back();
            const size_t ready = held.size() - unfinished_tail(held);
            joined += repair(held.substr(0, ready));
            held.erase(0, ready);
        }
        ASSERT_EQ(joined + repair(held), repair(whole));
    }
}

}  // namespace
}  // namespace reprise::utf8
