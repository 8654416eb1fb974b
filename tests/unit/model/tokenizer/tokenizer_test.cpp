#include "model/tokenizer/tokenizer.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "model/tokenizer/pre_tokenizers.h"

namespace reprise::tokenizer {
namespace {

using testing::ElementsAre;

std::string normalize(std::string_view text, const std::vector<Normalizer>& steps) {
    EditedText edited(text);
    Normalizers(steps).apply(edited);
    return std::string(edited.view());
}

std::vector<std::string> split_words(PreTokenizer pre_tokenizer, std::string_view text) {
    std::vector<std::string> words;
    while (!text.empty()) {
        const TextRange word = first_word(pre_tokenizer, text);
        words.emplace_back(word.of(text));
        text.remove_prefix(word.end);
    }
    return words;
}

bool never_text(const AddedToken& /*token*/, TextRange /*range*/) {
    return false;
}

TEST(Normalizers, ComposeMarksInCanonicalOrder) {
    const std::vector<Normalizer> nfc{{.kind = Normalizer::Kind::nfc}};
    EXPECT_EQ(normalize("e\u0302\u0323 \u1112\u1161\u11AB \u212B \u0958", nfc),
              "\u1EC7 \uD55C \u00C5 \u0915\u093C");
    EXPECT_EQ(normalize("\U00011935\U00011930", nfc), "\U00011935\U00011930")
        << "composed only since Unicode 13";

    std::string mixed = "x";
    std::string below;
    std::string above;
    for (int i = 0; i < 50'000; ++i) {
        mixed += "\u0301\u0323";
        below += "\u0323";
        above += "\u0301";
    }
    EXPECT_TRUE(normalize(mixed, nfc) == "x" + below + above);
}

TEST(Normalizers, FollowEachOptionOfBert) {
    const std::string text = "\u0130\u00C9\u03A3\u200B\t\u4E2D";
    EXPECT_EQ(normalize(text, bert_normalizers({})), "ie\u03C3  \u4E2D ");
    EXPECT_EQ(normalize(text, bert_normalizers({.strip_accents = false})), "i\u0307\u00E9\u03C3  \u4E2D ");
    EXPECT_EQ(normalize(text, bert_normalizers(
                                  {.clean_text = false, .handle_chinese_chars = false, .lowercase = false})),
              "IE\u03A3\u200B\t\u4E2D");
}

TEST(PreTokenizers, SplitAsTheirExpressionsDo) {
    const std::string_view text = "HE'S  1234 (é)!\n \n x ";
    EXPECT_THAT(split_words(PreTokenizer::gpt2, text),
                ElementsAre("HE", "'", "S", " ", " 1234", " (", "é", ")!", "\n \n", " x", " "));
    EXPECT_THAT(split_words(PreTokenizer::llama3, text),
                ElementsAre("HE", "'S", " ", " ", "123", "4", " (", "é", ")!\n", " \n", " x", " "));
}

TEST(Tokenizer, TracesTokensToTheBytesThatTheyCameFrom) {
    const Tokenizer tokenizer({.added_tokens = {{.id = 4, .content = "[X]", .normalized = true}},
                               .normalizers = bert_normalizers({}),
                               .pre_tokenizers = {PreTokenizer::bert},
                               .model = {.kind = ModelDefinition::Kind::word_piece,
                                         .vocabulary = {"[UNK]", "e", "##s", "中", ""},
                                         .unknown = 0}});
    const Encoding encoding = tokenizer.encode("\u200BE\u0301s中?[x]É", never_text);
    EXPECT_THAT(encoding.tokens, ElementsAre(1, 2, 3, 0, 4, 1));
    EXPECT_THAT(encoding.offsets, ElementsAre(3, 6, 7, 10, 11, 14));
}

TEST(Tokenizer, TakesTheLikeliestUnigramsAndJoinsUnknownCharacters) {
    const Tokenizer tokenizer(
        {.metaspace = {.enabled = true, .prepend = Metaspace::Prepend::always, .split = true},
         .model = {.kind = ModelDefinition::Kind::unigram,
                   .vocabulary = {"<unk>", "▁", "▁a", "ab", "b"},
                   .unknown = 0,
                   .scores = {0, -1, -3, -2, -1}}});
    EXPECT_THAT(tokenizer.encode("ab aé?b", never_text).tokens, ElementsAre(1, 3, 2, 0, 4));
}

}  // namespace
}  // namespace reprise::tokenizer
