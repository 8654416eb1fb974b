#include "documents/text.h"

#include "refusal.h"

namespace reprise::documents {
namespace {

using namespace std::string_view_literals;

auto decoding(std::string_view bytes) {
    return [=] { return decode_text(bytes, "notes.txt"); };
}

TEST(DecodeText, GivesTheSameTextHoweverItWasSaved) {
    for (const std::string_view saved : {
             "n\u00e9\n5 \u20ac\n"sv,
             "n\u00e9\n5 \u20ac"sv,
             "n\u00e9\r\n5 \u20ac\r\n"sv,
             "n\u00e9\r5 \u20ac\r"sv,
             "\uFEFFn\u00e9\n5 \u20ac\n"sv,
             "n\xE9\r\n5 \x80"sv,
             "\xFF\xFEn\0\xE9\0\r\0\n\0\x35\0 \0\xAC\x20"sv,
             "\xFE\xFF\0n\0\xE9\0\n\0\x35\0 \x20\xAC"sv,
             "n\0\xE9\0\n\0\x35\0 \0\xAC\x20"sv,
             "\0n\0\xE9\0\n\0\x35\0 \x20\xAC"sv,
             "\xFF\xFE\0\0n\0\0\0\xE9\0\0\0\n\0\0\0\x35\0\0\0 \0\0\0\xAC\x20\0\0"sv,
         }) {
        EXPECT_EQ(decode_text(saved, "notes.txt"), "n\u00e9\n5 \u20ac\n") << testing::PrintToString(saved);
    }
}

TEST(DecodeText, JoinsSurrogatePairs) {
    EXPECT_EQ(decode_text("\xFF\xFE\x3D\xD8\x00\xDE"sv, "notes.txt"), "\U0001F600\n");
}

TEST(DecodeText, KeepsBlankLinesTabsAndTheColoursOfALog) {
    const std::string_view text = "\n\ta  \n\n\x1B[31mb\x1B[0m\f\n\n";
    EXPECT_EQ(decode_text(text, "notes.txt"), text);
}

TEST(DecodeText, RefusesAFileWithNoText) {
    for (const std::string_view saved : {""sv, " \r\n"sv, "\uFEFF"sv, "\xFF\xFE"sv}) {
        EXPECT_THAT(decoding(saved), is_refused("notes.txt is empty"));
    }
}

TEST(DecodeText, RefusesBinaryData) {
    for (const std::string_view saved :
         {"\x89PNG\r\n\x1A\n\0\0\0\rIHDR"sv, "\0\0\0\0"sv, "\1\0\2\0\3\0"sv, "a\1\2\3"sv}) {
        EXPECT_THAT(decoding(saved), is_refused("notes.txt is binary"));
    }
    EXPECT_THAT(decoding("%PDF-1.4\n1 0 obj\n"), is_refused("is a PDF file"));
}

TEST(DecodeText, RefusesWhatItWouldMisread) {
    EXPECT_THAT(decoding("\u00e9t\u00e9\nno\xEBl\n"), is_refused("broken character in line 2"));
    EXPECT_THAT(decoding("\xCF\xF0\xE8\xE2\xE5\xF2, \xEC\xE8\xF0"), is_refused("save it as UTF-8"));
    EXPECT_THAT(decoding("\xFF\xFEn\0o"sv), is_refused("marked as UTF-16LE"));
}

}  // namespace
}  // namespace reprise::documents
