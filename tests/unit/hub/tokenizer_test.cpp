#include "hub/convert/tokenizer.h"

#include <fmt/format.h>

#include "hub/support.h"

namespace reprise::hub {
namespace {

using testing::ElementsAre;
using Texts = std::vector<std::string>;

constexpr std::string_view kByteLevel = R"({"type": "ByteLevel", "add_prefix_space": false})";

JsonField object(std::string_view fields) {
    return JsonField::parse(fmt::format("{{{}}}", fields), "file");
}

/// A byte-level tokenizer of five tokens. `fields` replace those of their name.
TokenizerFiles byte_level(std::string_view fields = R"("version": "1.0")") {
    return {.config = object(R"("eos_token_id": 3)"),
            .tokenizer = object(fmt::format(R"("pre_tokenizer": {},
                "model": {{"type": "BPE", "vocab": {{"a": 0, "b": 1, "ab": 2}}, "merges": ["a b"]}},
                "added_tokens": [{{"id": 3, "content": "<end>", "special": true}}, {{"id": 4, "content": "<t>"}}],
                {})",
                                            kByteLevel, fields))};
}

TokenizerFiles sentencepiece(std::string_view fields, int bytes = 256) {
    std::string vocab = R"("<unk>": 0, "a": 1, "aaa": 2, "aa": 3)";
    for (int byte = 0; byte < bytes; ++byte) vocab += fmt::format(R"(, "<0x{:02X}>": {})", byte, 4 + byte);
    return {.config = object(R"("eos_token_id": 0)"),
            .tokenizer = object(fmt::format(R"({}, "model": {{"type": "BPE", "byte_fallback": true,
                "unk_token": "<unk>", "vocab": {{{}}}, "merges": [["a", "a"], ["aa", "a"], ["a", "aa"]]}})",
                                            fields, vocab))};
}

template <class T>
T value(const TokenizerFiles& files, const std::string& key, uint32_t size = 6) {
    return std::get<T>(import_tokenizer(files, size).metadata.at("tokenizer." + key));
}

TEST(Tokenizer, HasOneTokenForEachEmbedding) {
    EXPECT_THAT(value<Texts>(byte_level(), "ggml.tokens"),
                ElementsAre("a", "b", "ab", "<end>", "<t>", "[PAD5]"));
    EXPECT_THAT(value<std::vector<int32_t>>(byte_level(), "ggml.token_type"), ElementsAre(1, 1, 1, 3, 4, 5));
    EXPECT_THAT(value<Texts>(byte_level(), "ggml.merges"), ElementsAre("a b"));
    EXPECT_EQ(value<Texts>(byte_level(), "ggml.tokens", 4).size(), 4);
    EXPECT_THAT([] { import_tokenizer(byte_level(), 2); }, fails_with("vocab_size"));
}

TEST(Tokenizer, KnowsAPreTokenizerByWhatItDoes) {
    const auto with_digits = [](bool individual) {
        return byte_level(fmt::format(R"("pre_tokenizer": {{"type": "Sequence", "pretokenizers":
                                         [{{"type": "Digits", "individual_digits": {}}}, {}]}})",
                                      individual, kByteLevel));
    };
    EXPECT_EQ(value<std::string>(byte_level(), "ggml.pre"), "gpt-2");
    EXPECT_EQ(value<std::string>(with_digits(true), "ggml.pre"), "smollm");
    EXPECT_THAT([&] { import_tokenizer(with_digits(false), 6); }, fails_with("Digits ByteLevel(use_regex)"));
}

TEST(Tokenizer, RefusesByNameWhatItCannotFollow) {
    const std::vector<std::pair<std::string, std::string>> cases{
        {R"("model": {"type": "Unigram"})", R"(model.type is "Unigram")"},
        {R"("normalizer": {"type": "Lowercase"})", "normalizer is Lowercase"},
        {R"("pre_tokenizer": {"type": "ByteLevel"})", "add_prefix_space"},
        {R"("pre_tokenizer": null)", "pre_tokenizer is missing"},
        {R"("post_processor": {"type": "RobertaProcessing"})", "RobertaProcessing"},
        {R"("added_tokens": [{"id": 4, "content": "<x>"}])", "follows from the vocabulary, 3"},
        {R"("added_tokens": [{"id": 3, "content": "ab"}])", R"(a second "ab")"},
    };
    for (const auto& [fields, message] : cases) {
        EXPECT_THAT([&] { import_tokenizer(byte_level(fields), 6); }, fails_with(message));
    }
}

TEST(Tokenizer, KeepsEveryEndToken) {
    TokenizerFiles files = byte_level();
    files.settings = object(R"("eos_token": {"content": "<t>"})");
    files.generation = object(R"("eos_token_id": [4, 2], "pad_token_id": -1)");
    EXPECT_EQ(value<uint32_t>(files, "ggml.eos_token_id"), 4);
    EXPECT_EQ(value<uint32_t>(files, "ggml.eot_token_id"), 2);
    EXPECT_EQ(value<uint32_t>(files, "ggml.eom_token_id"), 3);
    files.generation = object(R"("eos_token_id": [4, 2, 1, 0])");
    EXPECT_THAT(import_tokenizer(files, 6).definition.end_tokens, ElementsAre(0, 3));
}

TEST(Tokenizer, AddsAStartTokenOnlyWhereTheOriginalDoes) {
    const TokenizerFiles files = byte_level(R"("post_processor": {"type": "TemplateProcessing",
        "single": [{"SpecialToken": {"id": "<t>"}}, {"Sequence": {"id": "A"}}]})");
    EXPECT_TRUE(value<bool>(files, "ggml.add_bos_token"));
    EXPECT_EQ(value<uint32_t>(files, "ggml.bos_token_id"), 4);
    EXPECT_FALSE(value<bool>(files, "ggml.add_eos_token"));
    EXPECT_FALSE(value<bool>(byte_level(), "ggml.add_bos_token"));
}

TEST(Tokenizer, FindsTheChatTemplateInEachOfItsPlaces) {
    TokenizerFiles files = byte_level();
    files.settings = object(R"("chat_template": "inline")");
    EXPECT_EQ(value<std::string>(files, "chat_template"), "inline");
    files.settings = object(R"("chat_template": [{"name": "tool_use", "template": "tools"},
                                                 {"name": "default", "template": "listed"}])");
    EXPECT_EQ(value<std::string>(files, "chat_template"), "listed");
    EXPECT_EQ(value<std::string>(files, "chat_template.tool_use"), "tools");
    files.chat_template = "own file";
    EXPECT_EQ(value<std::string>(files, "chat_template"), "own file");
}

TEST(Tokenizer, ScoresSentencePieceTokensByTheirFirstMerge) {
    const std::string spaces =
        R"("normalizer": {"type": "Replace", "pattern": {"String": " "}, "content": "▁"})";
    const auto scores = value<std::vector<float>>(sentencepiece(spaces), "ggml.scores", 260);
    EXPECT_EQ(scores[3], 0);
    EXPECT_EQ(scores[2], -1);
    EXPECT_FALSE(value<bool>(sentencepiece(spaces), "ggml.add_space_prefix", 260));
    EXPECT_THAT([&] { import_tokenizer(sentencepiece(spaces, 255), 260); }, fails_with("without <0xFF>"));
}

TEST(Tokenizer, TakesMetaspaceOnlyIfItDoesNotSplit) {
    const auto metaspace = [](bool split) {
        return sentencepiece(fmt::format(
            R"("pre_tokenizer": {{"type": "Metaspace", "replacement": "▁", "split": {}}})", split));
    };
    EXPECT_TRUE(value<bool>(metaspace(false), "ggml.add_space_prefix", 260));
    EXPECT_THAT([&] { import_tokenizer(metaspace(true), 260); }, fails_with("split"));
}

}  // namespace
}  // namespace reprise::hub
