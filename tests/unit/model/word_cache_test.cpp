#include "model/vocabulary/word_cache.h"

#include <gtest/gtest.h>

#include <array>
#include <filesystem>
#include <random>
#include <string>

#include "model/model.h"

namespace reprise::model {
namespace {

TEST(WordCache, KnowsTheTokensThatJoinWords) {
    for (const char* spelling : {"ofĠthe", ">▁</", "<a b>"})
        EXPECT_TRUE(WordCache::joins_words(spelling)) << spelling;
    for (const char* spelling : {"Ġthe", "ĊĠĠ", "▁▁", "    ", ""})
        EXPECT_FALSE(WordCache::joins_words(spelling)) << spelling;
}

// SentencePiece adds a space, so there the memo must give up.
TEST(WordCache, GivesTheTokensOfLlamaCppForAnyText) {
    constexpr std::array kParts{" ban", " ten", " ", "  ",  "\n", "\n\n", " \"",        "'s",
                                "12",   ",",    "é", " 日", "x",  "    ", "<|im_end|>", "<tool_call>"};
    const std::filesystem::path folder =
        std::filesystem::read_symlink("/proc/self/exe").parent_path() / "tiny-models";
    for (const char* name : {"llama-bpe.gguf", "qwen2.gguf", "phi2.gguf", "bloom.gguf", "llama.gguf"}) {
        const Model model(folder / name);
        std::mt19937 random(1);
        std::array<std::string, 40> texts;
        WordCache memo(model.vocabulary());
        for (std::string& text : texts) {
            for (size_t count = random() % 200; count > 0; --count)
                text += kParts.at(random() % kParts.size());
            Tokens tokens;
            memo.tokenize(text, tokens);
            EXPECT_EQ(tokens, model.vocabulary().tokenize(text, {})) << name << ": " << text;
        }
    }
}

}  // namespace
}  // namespace reprise::model
