#include "sampling/grammar_triggers.h"

#include <gtest/gtest.h>

namespace reprise::sampling {
namespace {

/// The offset at which the word `<call` starts the grammar, if `text` comes in tokens of `step` bytes.
std::optional<size_t> trigger_in(std::string_view text, size_t step, bool is_open, bool skips = true) {
    GrammarTriggers triggers({.lazy = true, .trigger_words = {"<call"}, .skips_reasoning = skips},
                             {.open = "<think>\n", .close = "\n</think>\n", .is_open = is_open});
    for (size_t at = 0; at < text.size(); at += step) {
        if (const auto match = triggers.add(static_cast<Token>(at), text.substr(at, step)))
            return static_cast<size_t>(match->tokens.front()) + match->skipped;
    }
    return std::nullopt;
}

TEST(GrammarTriggers, WordsCountOnlyAfterTheReasoning) {
    for (const size_t step : {1, 3, 100}) {
        EXPECT_EQ(trigger_in("\n<think><call></think><call>", step, false), 22);
        EXPECT_EQ(trigger_in("<call></think>a<call>", step, true), 15);
        EXPECT_EQ(trigger_in("<think><call>", step, false), std::nullopt);
        EXPECT_EQ(trigger_in("<think><call>", step, false, /*skips=*/false), 7);
        EXPECT_EQ(trigger_in(" <call>", step, false), 1);
        EXPECT_EQ(trigger_in("a<think><call>", step, false), 8);
    }
}

}  // namespace
}  // namespace reprise::sampling
