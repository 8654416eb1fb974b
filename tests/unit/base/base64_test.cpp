#include "base/base64.h"

#include <gtest/gtest.h>

namespace reprise::base64 {
namespace {

TEST(Base64, GivesBackBytesOfEveryLength) {
    EXPECT_EQ(encode("read once"), "cmVhZCBvbmNl");
    for (std::string bytes; bytes.size() < 8; bytes += static_cast<char>(255 * bytes.size()))
        EXPECT_EQ(decode(encode(bytes)), bytes);
}

TEST(Base64, TakesWrappedLinesAndMissingPadding) {
    EXPECT_EQ(decode("cmVh\r\nZA==\n"), "read");
    EXPECT_EQ(decode("cmVhZA"), "read");
}

TEST(Base64, RefusesOtherText) {
    for (const char* text : {"a", "cm=h", "cmV!", "data:,cmVh"})
        EXPECT_EQ(decode(text), std::nullopt) << text;
}

}  // namespace
}  // namespace reprise::base64
