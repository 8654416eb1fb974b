#include "documents/extract/text.h"

#include <optional>
#include <vector>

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

             "\xFF\xFEn\0\xE9\0\r\0\n\0\x35\0 \0\xAC\x20"sv,
             "\xFE\xFF\0n\0\xE9\0\n\0\x35\0 \x20\xAC"sv,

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

std::optional<NotText::Reason> why_not_text(std::string_view bytes, std::string_view filename = "") {
    try {
        extract(bytes, "it", {.filename = filename});
    } catch (const NotText& failure) {
        return failure.reason();
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a failure is no reason to skip a file.
    }
    return std::nullopt;
}

TEST(Extract, TellsWhatIsNoDocumentFromOneThatFailed) {
    using enum NotText::Reason;
    for (const std::string_view saved :
         {""sv, " \r\n"sv, "\uFEFF"sv, "\xFF\xFE"sv, "<html><script>a</script>"sv})
        EXPECT_EQ(why_not_text(saved), empty) << saved;
    for (const std::string_view saved : {"\0\0\0\0"sv, "\1\0\2\0\3\0"sv, "a\1\2\3"sv})
        EXPECT_EQ(why_not_text(saved), binary);
    EXPECT_EQ(why_not_text(std::string(kMaxFileBytes + 1, '\1'), "film.mp4"), binary);
    EXPECT_EQ(why_not_text("\x89PNG\r\n\x1A\n\0\0\0\rIHDR"sv), picture);
    EXPECT_EQ(why_not_text("GIF89a is a format.\n"), std::nullopt);
    EXPECT_EQ(why_not_text("%PDF-1.4\n"), std::nullopt);
    EXPECT_THAT(decoding("%PDF-1.4\n1 0 obj\n"), is_refused("notes.txt is a PDF file that is damaged"));
}

TEST(DecodeText, ReadsALogWithNulsOrACutCharacter) {
    EXPECT_EQ(decode_text("10:00 started\n\0\0\0\0"
                          "10:07 slow\0\0"
                          "10:09 again\n"sv,
                          "a.log"),
              "10:00 started\n10:07 slow\n10:09 again\n");
    EXPECT_EQ(decode_text("order 12\0"
                          "34 is late\0\n"sv,
                          "a.log"),
              "order 12 34 is late\n");
    EXPECT_EQ(decode_text("user Zo\xC3\nuser Zo\xC3", "a.log"), "user Zo\uFFFD\nuser Zo\uFFFD\n");
    EXPECT_EQ(decode_text("\xFF\xFEn\0o"sv, "a.log"), "n\uFFFD\n");
}

TEST(DecodeText, DetectsAnEncoding) {
    EXPECT_EQ(decode_text("Le caf\xE9 co\xFBte 3 \x80 pr\xE8s de la gare.\r\n", "it"),
              "Le café coûte 3 € près de la gare.\n");
    EXPECT_EQ(decode_text("\x1B$B2q5D$O2PMKF|$G$9!#\x1B(B", "it"), "会議は火曜日です。\n");
    EXPECT_EQ(decode_text("n\0o\0 \0m\0a\0r\0k\0 \0\xE9\0"sv, "it"), "no mark é\n");
    EXPECT_EQ(decode_text("\0n\0o\0 \0m\0a\0r\0k\0 \0\xE9"sv, "it"), "no mark é\n");
}

TEST(DecodeText, RefusesWhatIsInDoubtUntilTheEncodingIsNamed) {
    const std::string_view dos =
        "Die Gr\x94\xE1"
        "e der T\x81r";
    EXPECT_THAT(decoding("city\n\xA3\xF3\x64\x9F\n"), is_refused("--encoding"));
    EXPECT_EQ(decode_text(dos, "it", {.encoding = "cp850"}), "Die Größe der Tür\n");
    EXPECT_EQ(decode_text(dos, "it", {.media_type = "text/plain; Charset=\"IBM850\""}),
              "Die Größe der Tür\n");

    const std::string_view mixed = "\u00e9t\u00e9\nno\xEBl\n";
    EXPECT_THAT(decoding(mixed), is_refused("is not UTF-8 in line 2"));
    EXPECT_EQ(decode_text(mixed, "it", {.encoding = "UTF-8"}), "été\nno\uFFFDl\n");
}

TEST(DecodeText, HoldsTheUsersEncodingAgainstTheFile) {
    EXPECT_EQ(decode_text("Łódź", "it", {.encoding = "cp850"}), "Łódź\n");
    EXPECT_THAT([] { decode_text("\xA4 \xA4 a", "it", {.encoding = "EUC-JP"}); },
                is_refused("is not valid as EUC-JP"));
    for (const char* name : {"klingon", "../latin1", "latin1,swaplfnl"})
        EXPECT_THAT([=] { decode_text("a", "it", {.encoding = name}); }, is_refused("is not an encoding"));
}

TEST(DecodeText, TakesAFilesWordForItsEncodingUnlessItIsUtf8) {
    EXPECT_EQ(decode_text("<html><meta charset='windows-1251'>\xCC\xE8\xF0", "notes.txt"), "Мир\n");
    EXPECT_EQ(decode_text("<html><meta charset='windows-1251'>Мир", "notes.txt"), "Мир\n");
    EXPECT_EQ(decode_text("<html><meta charset=Shift_JIS>\x87\x40", "notes.txt"), "①\n");
    EXPECT_EQ(
        decode_text("<html><meta charset=latin1>\xA3", "it", {.media_type = "text/html; charset=latin2"}),
        "Ł\n");
    EXPECT_EQ(decode_text("<?xml encoding='koi8-r'?>\xED", "notes.txt"), "<?xml encoding='koi8-r'?>М\n");
}

TEST(DecodeText, KeepsMarkdownAndCodeAsTheyAre) {
    for (const std::string_view text :
         {"# A\n<div>b</div>\n"sv, "<?xml version='1.0'?><a>b</a>\n"sv, "<htmlish>\n"sv,
          "It starts with %PDF-1.4.\n"sv, "+/v8 is not UTF-7\n"sv, "From: a\nMIME-Version: 1.0\n\nb\n"sv})
        EXPECT_EQ(decode_text(text, "it", {.filename = "notes.txt"}), text);
    const std::string_view source = "<html><?php echo 1 ?></html>\n";
    EXPECT_EQ(decode_text(source, "the file", {.filename = "src/index.php"}), source);
}

std::string long_page() {
    std::string page = "<html>";
    for (int i = 0; i < 300'000; ++i) page += "<p a b c d e f g h>x";
    return page;
}

TEST(Extract, GivesUpAtItsLimitOfTime) {
    const ExtractionLimits limits{.time = std::chrono::milliseconds(1)};
    EXPECT_THAT([&] { extract(long_page(), "it", {}, limits); }, is_refused("it takes too long"));
}

TEST(Extract, GivesUpAtItsLimitOfMemory) {
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
    GTEST_SKIP() << "A sanitizer needs all of the address space.";
#endif
    const ExtractionLimits limits{.address_space = 200 * kMiB};
    EXPECT_EQ(extract("<html>x", "it", {}, limits).text, "x\n");
    EXPECT_THAT([&] { extract(long_page(), "it", {}, limits); }, is_refused("too much memory"));
}

TEST(DescribeUnread, JoinsNeighbours) {
    EXPECT_THAT(describe_unread(std::vector<size_t>{2}), testing::StartsWith("page 2 holds"));
    EXPECT_THAT(describe_unread(std::vector<size_t>{2, 3, 4, 7}),
                testing::StartsWith("pages 2 to 4, 7 hold"));
}

}  // namespace
}  // namespace reprise::documents
