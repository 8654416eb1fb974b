#include "chat/tools/format.h"

#include <gmock/gmock.h>

#include "chat/tools/text.h"
#include "support.h"

namespace reprise::tools {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsSupersetOf;
using testing::MatchesRegex;
using testing::Not;

Format of(const std::string& source) {
    return Format::of(jinja::Template(source), source);
}

std::vector<std::string> generic_ones(const std::vector<Family>& families) {
    std::vector<std::string> names;
    for (const Family& each : families) {
        if (of(each.source).is_generic()) names.push_back(each.name);
    }
    return names;
}

TEST(Format, IsGenericOnlyWhereTheTemplateHasNoCalls) {
    EXPECT_THAT(generic_ones(own_families()), ElementsAre("plain"));
}

TEST(Format, IsLearntFromEverySharedTemplateThatHasCalls) {
    if (shared_families().empty()) GTEST_SKIP() << "No ../shared";
    EXPECT_THAT(generic_ones(shared_families()), ElementsAre("llama-cpp-rwkv-world"));
}

TEST(Format, IsGenericForATemplateThatFailsOrGarblesCalls) {
    EXPECT_TRUE(of("").is_generic());
    EXPECT_TRUE(of("{{ raise_exception('No') }}").is_generic());
    EXPECT_TRUE(of("{{ messages }}").is_generic());
    EXPECT_TRUE(of(replaced(family("glm").source, "v | tojson", "v | string | upper")).is_generic());
}

TEST(Format, LearnsMarkersThatNoModelHas) {
    const Format format =
        of(replaced(replaced(family("qwen_xml").source, "parameter", "slot"), "think>", "x:reason>"));
    const Message message =
        parse(format, {.tools = sample_tools()},
              "<x:reason>Hm</x:reason><tool_call><function=write><slot=path>a</slot></function></tool_call>");
    EXPECT_EQ(message,
              (Message{.reasoning = "Hm", .calls = {{.name = "write", .arguments = R"({"path":"a"})"}}}));
}

TEST(Format, ListsTheMarkersButNotTheEndOfTheTurn) {
    EXPECT_THAT(format_of("hermes").markers(),
                ElementsAre("</think>", "</tool_call>", "<think>", "<tool_call>"));
    EXPECT_THAT(format_of("gemma").markers(),
                IsSupersetOf({"<|\"|>", "<|channel>", "<channel|>", "<|tool_call>", "<tool_call|>"}));
    EXPECT_THAT(format_of("dsml").markers(), Contains("｜DSML｜"));
    EXPECT_THAT(format_of("mistral_marks").markers(), IsSupersetOf({"[ARGS]", "[CALL_ID]", "[THINK]"}));
    EXPECT_THAT(format_of("harmony").markers(),
                IsSupersetOf({"<|channel|>", "<|constrain|>", "<|end|>", "<|message|>", "<|start|>"}));
    EXPECT_THAT(format_of("harmony").markers(), Not(Contains("<|call|>")));
}

TEST(Format, SaysHowToReplayATurn) {
    const Replay hermes = format_of("hermes").replay();
    EXPECT_EQ(hermes.reasoning, ReasoningField::reasoning_content);
    EXPECT_TRUE(hermes.several_calls && hermes.prints_calls && hermes.lists_tools);
    EXPECT_FALSE(hermes.arguments_as_text || hermes.content_as_null);

    const Replay r1 = format_of("deepseek_r1").replay();
    EXPECT_EQ(r1.reasoning, ReasoningField::none);
    EXPECT_TRUE(r1.arguments_as_text && r1.content_as_null);

    EXPECT_EQ(format_of("mistral_marks").replay().reasoning, ReasoningField::block);
    EXPECT_EQ(format_of("harmony").replay().reasoning, ReasoningField::thinking);
    EXPECT_FALSE(format_of("harmony").replay().several_calls);
    EXPECT_FALSE(format_of("llama").replay().several_calls);
}

TEST(Format, MakesIdsThatTheTemplateTakes) {
    for (const std::string_view name : {"mistral_list", "mistral_marks"}) {
        const Format mistral = format_of(name);
        EXPECT_THAT(mistral.new_id("f", 0), MatchesRegex("[a-zA-Z0-9]{9}"));
        EXPECT_THAT(mistral.replayed_id("toolu_01"), MatchesRegex("[a-zA-Z0-9]{9}"));
        EXPECT_NE(mistral.replayed_id("toolu_01"), mistral.replayed_id("toolu_02"));
        EXPECT_EQ(mistral.replayed_id("abcdefgh1"), "abcdefgh1");
    }
    EXPECT_EQ(format_of("kimi").new_id("f", 3), "functions.f:3");
    const Format hermes = format_of("hermes");
    EXPECT_NE(hermes.new_id("f", 0), hermes.new_id("f", 0));
    EXPECT_EQ(hermes.replayed_id("toolu_01"), "toolu_01");
}

TEST(Format, GivesInstructionsWhoseExampleItReads) {
    const Format unlisting = of(replaced(family("deepseek_r1").source, "{{ tools | tojson }}", ""));
    EXPECT_FALSE(unlisting.replay().lists_tools);
    for (const Format& format : {unlisting, Format::generic()}) {
        const std::string text = format.instructions(sample_tools());
        EXPECT_THAT(text,
                    HasSubstr(R"({"name": "write", "description": "Writes a file", "parameters": {"type")"));
        EXPECT_THAT(parse(format, {.tools = sample_tools()}, text).calls,
                    ElementsAre(ToolCall{.name = "TOOL_NAME", .arguments = R"({"ARGUMENT": "VALUE"})"}));
    }
}

TEST(Format, WritesGenericCallsAndResults) {
    EXPECT_EQ(generic_call_text({.name = "f", .arguments = R"({"n": 1.0})"}),
              "<tool_call>\n{\"name\": \"f\", \"arguments\": {\"n\": 1.0}}\n</tool_call>");
    EXPECT_EQ(generic_result_text("f", "Ok"), "<tool_response name=\"f\">\nOk\n</tool_response>");
}

TEST(Format, ReadsTheCallsThatGranite3DoesNotPrint) {
    const Format format = of("<|tool_call|> followed by a JSON list" + family("plain").source);
    EXPECT_THAT(
        parse(format, {.tools = sample_tools()}, R"(<|tool_call|>[{"name": "write", "arguments": {}}])")
            .calls,
        ElementsAre(ToolCall{.name = "write", .arguments = "{}"}));
}

TEST(Format, WritesTheCallsThatLfm2DoesNotPrint) {
    const Format format = of("List of tools: " + family("plain").source);
    EXPECT_FALSE(format.is_generic() || format.replay().prints_calls);
    const std::vector<ToolCall> calls = {
        {.name = "f", .arguments = R"({"a":"true\":","b":[1.0,{"c":null}]})"}, {.name = "g"}};
    EXPECT_EQ(format.calls_text(calls, false),
              R"(<|tool_call_start|>[f(a="true\":", b=[1.0, {"c": None}]), g()]<|tool_call_end|>)");
}

}  // namespace
}  // namespace reprise::tools
