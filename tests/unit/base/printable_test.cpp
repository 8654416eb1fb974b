#include "base/printable.h"

#include <gtest/gtest.h>

namespace reprise {
namespace {

using namespace std::string_literals;

TEST(Printable, LeavesTextOfAnyScriptAlone) {
    const std::string text = "a\tb \\ \" é\u00A0שלום می\u200Cخواهم 👩\u200D💻 \u2027\u202F";
    EXPECT_EQ(escape_controls(text), text);
    EXPECT_EQ(strip_controls(text), text);
}

TEST(Printable, SpellsOutOrStripsEveryKindOfControl) {
    const std::string text = "a\0\x1B\r\n\x7F\u009B\u061C\u200F\u2028\u202E\u202C\u2066\u2069z"s;
    EXPECT_EQ(escape_controls(text),
              R"(a\u{0}\u{1b}\r\n\u{7f}\u{9b}\u{61c}\u{200f}\u{2028}\u{202e}\u{202c}\u{2066}\u{2069}z)");
    EXPECT_EQ(strip_controls(text), "a\nz");
}

TEST(Printable, LetsNoControlFormFromBrokenBytes) {
    EXPECT_EQ(strip_controls("\xC2\x1B\x9B"), "\uFFFD\uFFFD");
}

}  // namespace
}  // namespace reprise
