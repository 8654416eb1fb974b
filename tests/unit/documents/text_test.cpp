#include "documents/extract/text.h"

#include "documents/extract/formats.h"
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
    EXPECT_THAT(decoding("%PDF-1.4\n1 0 obj\n"), is_refused("notes.txt is a PDF file that is damaged"));
}

TEST(DecodeText, RefusesWhatItWouldMisread) {
    EXPECT_THAT(decoding("\u00e9t\u00e9\nno\xEBl\n"), is_refused("broken character in line 2"));
    EXPECT_THAT(decoding("\xCF\xF0\xE8\xE2\xE5\xF2, \xEC\xE8\xF0"), is_refused("save it as UTF-8"));
    EXPECT_THAT(decoding("\xFF\xFEn\0o"sv), is_refused("marked as UTF-16LE"));
}

TEST(DecodeText, LaysOutAPageAsABrowserWould) {
    const std::string_view page =
        "<!-- saved --><!doctype HTML><head><style>p > a {}</style><script>if (a<b) write('<p>x')</script>"
        "<body><h1>A&nbsp;&lt;b&gt;</h1><p>one\r\n  two<p>th<i>ree</i><!-- no --><br>four"
        "<ol><li>a<li><p>b</ol><ul><li>c</ul><table><tr><th>d<th><th><p>e<tr><td>f</table>"
        "<pre>\n  g\n\n h\n</pre>end";
    EXPECT_EQ(
        decode_text(page, "notes.txt"),
        "A\u00a0<b>\n\none two\n\nthree\nfour\n\n1. a\n\n2. b\n\n- c\n\nd\t\te\nf\n\n  g\n\n h\n\nend\n");
}

TEST(DecodeText, ReadsAPageToItsEndHoweverManyTagsAreLeftOpen) {
    std::string page = "<html>a";
    for (int i = 0; i < 5000; ++i) page += "<font>";
    EXPECT_EQ(decode_text(page + "b", "notes.txt"), "ab\n");
}

TEST(DecodeText, TakesAPagesWordForItsEncodingUnlessItIsUtf8) {
    EXPECT_EQ(decode_text("<html><meta charset='windows-1251'>\xCC\xE8\xF0", "notes.txt"), "Мир\n");
    EXPECT_EQ(decode_text("<html><meta charset='windows-1251'>Мир", "notes.txt"), "Мир\n");
    EXPECT_EQ(decode_text("<html><meta charset=utf-8>n\xE9", "notes.txt"), "né\n");
    EXPECT_EQ(decode_text("<html><meta charset=nonsense>n\xE9", "notes.txt"), "né\n");
}

TEST(DecodeText, KeepsMarkdownAndCodeAsTheyAre) {
    for (const std::string_view text :
         {"# A\n<div>b</div>\n"sv, "<?xml version='1.0'?><a>b</a>\n"sv, "<htmlish>\n"sv})
        EXPECT_EQ(decode_text(text, "notes.txt"), text);
    const std::string_view source = "<html><?php echo 1 ?></html>\n";
    EXPECT_EQ(decode_text(source, "the file", {.filename = "src/index.php"}), source);
}

TEST(TextOfPdf, GivesUpAtItsTimeLimit) {
    EXPECT_THAT([] { text_of_pdf("%PDF-1.4\n", std::chrono::seconds(0)); }, is_refused("takes too long"));
}

}  // namespace
}  // namespace reprise::documents
