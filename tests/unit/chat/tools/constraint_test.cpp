#include "chat/tools/constraint.h"

#include <fmt/format.h>
#include <gmock/gmock.h>

#include <algorithm>
#include <numeric>

#include "chat/tools/text.h"
#include "matcher.h"
#include "refusal.h"
#include "support.h"

namespace reprise::tools {
namespace {

constexpr std::string_view kHeader = "<|im_start|>assistant\n";
constexpr std::string_view kCall =
    "<tool_call>\n{\"name\": \"write\", \"arguments\": {\"path\": \"a\"}}\n</tool_call>";
constexpr std::string_view kBadCall =
    "<tool_call>\n{\"name\": \"write\", \"arguments\": {\"path\": 1}}\n</tool_call>";
constexpr std::string_view kAnswerSchema = R"({"properties": {"n": {"type": "integer"}}, "required": ["n"]})";

Matcher matcher(std::string_view family_name, const TurnOptions& turn_options) {
    return Matcher(constrain(format_of(family_name), turn_options));
}

TurnOptions expecting(ToolChoice choice, std::string_view after_header = "") {
    return {.tools = sample_tools(), .choice = choice, .opening = std::string(kHeader).append(after_header)};
}

std::string xml_call(const std::vector<std::pair<std::string, std::string>>& arguments) {
    std::string text = "<tool_call>\n<function=f>\n";
    for (const auto& [key, value] : arguments)
        text += fmt::format("<parameter={}>\n{}\n</parameter>\n", key, value);
    return text + "</function>\n</tool_call>";
}

Matcher for_schema(std::string_view family_name, std::string schema) {
    return matcher(family_name, {.tools = {{.name = "f", .parameters = std::move(schema)}}});
}

TEST(ToolGrammar, IsEmptyWhereAnythingMayBeWritten) {
    EXPECT_EQ(constrain(format_of("hermes"), {}).grammar, "");
    EXPECT_EQ(constrain(format_of("hermes"), expecting(ToolChoice::none)).grammar, "");
}

TEST(ToolGrammar, AppliesOnlyOnceTheModelBeginsACall) {
    const Matcher automatic = matcher("hermes", expecting(ToolChoice::automatic));
    EXPECT_FALSE(automatic.is_triggered_by("Any <text> at all"));
    EXPECT_TRUE(automatic.is_triggered_by("Before a token that goes past the mark: <tool_call"));
    EXPECT_TRUE(automatic.allows(fmt::format("Text\n{}", kCall)));
    EXPECT_FALSE(automatic.allows(fmt::format("Text\n{}", kBadCall)));
}

TEST(ToolGrammar, HoldsForACallThatLacksItsOuterTag) {
    const Matcher xml =
        for_schema("qwen_xml", R"({"properties": {"n": {"type": "integer"}}, "required": ["n"]})");
    const std::string whole = xml_call({{"n", "1"}});
    const std::string bare = replaced(whole, "<tool_call>\n", "");
    for (const std::string& text :
         {bare, replaced(bare, "\n</tool_call>", ""), fmt::format("{}\n{}", whole, bare)}) {
        EXPECT_TRUE(xml.allows("Text\n" + text)) << text;
        EXPECT_FALSE(xml.allows("Text\n" + replaced(text, "1", "x"))) << text;
    }
    EXPECT_FALSE(xml.is_triggered_by("Write `<function=f>`, or <function=other>\n"));
    EXPECT_TRUE(xml.allows("It starts with <function=f>\nand goes on"));
}

TEST(ToolGrammar, IsTriggeredByBareJsonOnlyIfItNamesATool) {
    const Matcher automatic = matcher("llama", {.tools = sample_tools()});
    EXPECT_FALSE(automatic.is_triggered_by(R"({"name": "writer")"));
    EXPECT_TRUE(automatic.is_triggered_by(R"({"name": "write")"));
}

TEST(ToolGrammar, IsNotTriggeredByTheEndOfAnAnswerThatAlsoStartsCalls) {
    const std::string source = replaced(family("hermes").source, "<tool_call>", "<|im_end|>call");
    const Matcher automatic(constrain(Chat({.source = source}).format(), {.tools = sample_tools()}));
    EXPECT_FALSE(automatic.is_triggered_by("Hi<|im_end|>"));
    EXPECT_TRUE(automatic.is_triggered_by("Hi<|im_end|>call\n{\"name\": \""));
}

TEST(ToolGrammar, AllowsHarmonyAsModelsWriteIt) {
    const Matcher automatic = matcher("harmony", {.tools = sample_tools()});
    const std::string head = "<|channel|>commentary to=functions.write <|constrain|>json<|message|>";
    EXPECT_TRUE(automatic.allows(head + R"({"path":"a"})"));
    EXPECT_FALSE(automatic.allows(head + "{}"));
    EXPECT_FALSE(automatic.is_triggered_by("<|channel|>analysis<|message|>Use to=functions.write then"));
}

TEST(ToolGrammar, AllowsNoContentBeforeARequiredCall) {
    const Matcher required = matcher("hermes", expecting(ToolChoice::required));
    EXPECT_TRUE(required.allows(kCall));
    for (const std::string_view front : {"Hi\n", "\n"})
        EXPECT_FALSE(required.allows(fmt::format("{}{}", front, kCall))) << front;
    EXPECT_FALSE(required.allows(""));
    EXPECT_TRUE(matcher("hermes", {.tools = sample_tools(), .choice = ToolChoice::required}).allows(kCall));
    EXPECT_TRUE(
        matcher("hermes", expecting(ToolChoice::required, "Sure")).allows(fmt::format("\n{}", kCall)));
}

TEST(ToolGrammar, AllowsReasoningBeforeARequiredCallUnlessItIsOff) {
    const Matcher open = matcher("hermes", expecting(ToolChoice::required, "<think>\n"));
    EXPECT_TRUE(open.allows(fmt::format("a\n</think>\n\n{}", kCall)));
    EXPECT_FALSE(open.allows(fmt::format("a\n</think>\n\nHi{}", kCall)));
    EXPECT_FALSE(open.allows("a"));

    TurnOptions turn_options = expecting(ToolChoice::required);
    const std::string reasoned = fmt::format("<think>\na\n</think>\n\n{}", kCall);
    EXPECT_TRUE(matcher("hermes", turn_options).allows(reasoned));
    turn_options.allows_reasoning = false;
    EXPECT_FALSE(matcher("hermes", turn_options).allows(reasoned));
}

TEST(ToolGrammar, AllowsSeveralCallsOnlyIfParallel) {
    TurnOptions turn_options = expecting(ToolChoice::required);
    EXPECT_TRUE(matcher("hermes", turn_options).allows(fmt::format("{0}\n{0}", kCall)));
    turn_options.parallel = false;
    EXPECT_FALSE(matcher("hermes", turn_options).allows(fmt::format("{0}\n{0}", kCall)));
}

TEST(ToolGrammar, ConstrainsTheAnswerToItsSchemaAfterAnyReasoning) {
    TurnOptions turn_options = expecting(ToolChoice::none, "<think>\n");
    turn_options.answer_schema = kAnswerSchema;
    EXPECT_TRUE(matcher("hermes", turn_options).allows("a</think>\n\n{\"n\": 1}"));
    EXPECT_FALSE(matcher("hermes", turn_options).allows("a</think>\n\n{\"n\": 1.5}"));

    turn_options.opening = "<|start|>assistant";
    EXPECT_TRUE(
        matcher("harmony", turn_options)
            .allows(
                R"(<|channel|>analysis<|message|>a<|end|><|start|>assistant<|channel|>final<|message|>{"n": 1})"));
    EXPECT_TRUE(matcher("harmony", turn_options).allows(R"(<|channel|>final<|message|>{"n": 1})"));
    EXPECT_FALSE(matcher("harmony", turn_options).allows(R"({"n": 1})"));
}

TEST(ToolGrammar, AllowsAnAnswerOrCallsWhereBothAreAskedFor) {
    TurnOptions turn_options = expecting(ToolChoice::automatic);
    turn_options.answer_schema = kAnswerSchema;
    const Matcher both = matcher("hermes", turn_options);
    EXPECT_TRUE(both.allows(R"({"n": 1})"));
    EXPECT_TRUE(both.allows(kCall));
    EXPECT_FALSE(both.allows("Hi"));
    turn_options.choice = ToolChoice::required;
    EXPECT_FALSE(matcher("hermes", turn_options).allows(R"({"n": 1})"));
}

TEST(ToolGrammar, ConstrainsRawValuesToTheirSchemas) {
    const Matcher xml = for_schema("qwen_xml", R"({"properties": {
        "unit": {"enum": ["C", "F"]}, "code": {"type": "string", "pattern": "^\\d\"$"},
        "short": {"type": "string", "maxLength": 2}, "long": {"type": "string", "maxLength": 99999999},
        "count": {"type": "integer", "maximum": 9}, "flag": {"const": true}}})");
    const auto expect_only = [&](const std::string& key, const std::string& good, const std::string& bad) {
        EXPECT_TRUE(xml.allows(xml_call({{key, good}}))) << good;
        EXPECT_FALSE(xml.allows(xml_call({{key, bad}}))) << bad;
    };
    expect_only("unit", "C", "K");
    expect_only("code", "7\"", "a\"");
    expect_only("short", "<\n", "abc");
    expect_only("long", "<p>\n</p>", "a</parameter>b");
    expect_only("count", "9", "10");
    expect_only("flag", "True", "False");
    expect_only("flag", "true", "false");
}

TEST(ToolGrammar, AllowsOptionalArgumentsAnywhereButOnce) {
    const Matcher xml =
        for_schema("qwen_xml", R"({"properties": {"a": {}, "b": {}, "c": {}}, "required": ["b"]})");
    EXPECT_TRUE(xml.allows(xml_call({{"c", "1"}, {"b", "1"}, {"a", "1"}})));
    EXPECT_FALSE(xml.allows(xml_call({{"a", "1"}, {"b", "1"}, {"a", "1"}})));
    EXPECT_FALSE(xml.allows(xml_call({{"a", "1"}})));
    EXPECT_FALSE(xml.allows(xml_call({{"b", "1"}, {"d", "1"}})));
}

/// A schema of the integers p0 and up, of which the first few are required.
std::string numbered_schema(size_t count, size_t required) {
    std::string properties;
    std::string names;
    for (size_t index = 0; index < count; ++index) {
        properties += fmt::format(R"({}"p{}": {{"type": "integer"}})", index == 0 ? "" : ",", index);
        if (index < required) names += fmt::format(R"({}"p{}")", index == 0 ? "" : ",", index);
    }
    return fmt::format(R"({{"properties": {{{}}}, "required": [{}]}})", properties, names);
}

std::string numbered_call(std::string_view family_name, std::span<const size_t> order) {
    std::vector<std::pair<std::string, std::string>> arguments;
    std::string json;
    for (const size_t index : order) {
        arguments.emplace_back(fmt::format("p{}", index), "1");
        json += fmt::format(R"({}"p{}": 1)", json.empty() ? "" : ", ", index);
    }
    if (family_name == "qwen_xml") return xml_call(arguments);
    return fmt::format("<tool_call>\n{{\"name\": \"f\", \"arguments\": {{{}}}}}\n</tool_call>", json);
}

TEST(ToolGrammar, AllowsEveryOrderButNoRequiredArgumentMissingOrRepeated) {
    std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): failures must repeat.
    for (const std::string_view name : {"hermes", "qwen_xml"}) {
        for (const auto& [count, required] : {std::pair{1UZ, 1UZ}, {4, 2}, {12, 12}, {150, 3}}) {
            const Matcher any = for_schema(name, numbered_schema(count, required));
            std::vector<size_t> order(count);
            std::ranges::iota(order, 0);
            for (int round = 0; round < 4; ++round) {
                std::ranges::shuffle(order, random);
                EXPECT_TRUE(any.allows(numbered_call(name, order))) << numbered_call(name, order);
                std::vector<size_t> wrong = order;
                wrong.push_back(random() % required);
                EXPECT_FALSE(any.allows(numbered_call(name, wrong))) << numbered_call(name, wrong);
                std::erase(wrong, size_t{wrong.back()});
                EXPECT_FALSE(any.allows(numbered_call(name, wrong))) << numbered_call(name, wrong);
            }
        }
    }
}

TEST(ToolGrammar, StaysSmallAndEnforcesEveryRequiredArgumentHoweverManyThereAre) {
    for (const std::string_view name : {"hermes", "qwen_xml"}) {
        for (const size_t count : {13, 20, 63, 300}) {
            TurnOptions turn_options{.tools = {{.name = "f", .parameters = numbered_schema(count, count)}}};
            for (size_t index = 0; index < 40; ++index)
                turn_options.tools.push_back(
                    {.name = fmt::format("g{}", index), .parameters = numbered_schema(index, index)});
            const Matcher many = matcher(name, turn_options);
            std::vector<size_t> order(count);
            std::ranges::iota(order, 0);
            EXPECT_TRUE(many.allows(numbered_call(name, order))) << count;
            EXPECT_FALSE(many.allows(numbered_call(name, std::span(order).subspan(1)))) << count;
            std::ranges::reverse(order);
            EXPECT_EQ(many.allows(numbered_call(name, order)), count < 64) << count;
        }
    }
}

TEST(ToolGrammar, AllowsAnyArgumentsWhereTheSchemaNamesNone) {
    EXPECT_TRUE(for_schema("qwen_xml", "").allows(xml_call({{"any", "thing"}})));
    EXPECT_FALSE(for_schema("qwen_xml", R"({"properties": {}})").allows(xml_call({{"any", "thing"}})));
}

TEST(ToolGrammar, ConstrainsGemmasNestedValuesToTheirSchemas) {
    const Matcher gemma = for_schema("gemma", R"({"properties": {"o": {"type": "object", "properties": {
        "z": {"type": "integer"}, "a": {"type": "array", "items": {"enum": ["x\"y"]}}}}}})");
    EXPECT_TRUE(gemma.allows(R"(<|tool_call>call:f{o:{a:[<|"|>x"y<|"|>],z:1}}<tool_call|>)"));
    EXPECT_FALSE(gemma.allows(R"(<|tool_call>call:f{o:{a:[<|"|>x<|"|>],z:1}}<tool_call|>)"));
    EXPECT_FALSE(gemma.allows(R"(<|tool_call>call:f{o:{"z":1}}<tool_call|>)"));
}

TEST(ToolGrammar, NamesTheSchemaThatNothingSatisfies) {
    const std::string schema = R"({"properties": {"n": {"enum": []}}, "required": ["n"], "type": "object"})";
    for (const std::string_view name : {"hermes", "qwen_xml", "gemma"}) {
        EXPECT_THAT([&] { constrain(format_of(name), {.tools = {{.name = "odd", .parameters = schema}}}); },
                    is_refused("the tool `odd` is satisfied by nothing"));
    }
    EXPECT_THAT([&] { constrain(Format::generic(), {.answer_schema = schema}); },
                is_refused("`response_format`"));
}

TEST(ToolGrammar, TakesAHundredToolsInEveryFormat) {
    TurnOptions turn_options;
    for (int index = 0; index < 100; ++index) {
        turn_options.tools.push_back(
            {.name = fmt::format("tool{}", index), .parameters = sample_tools().front().parameters});
    }
    for (const Family& each : own_families()) {
        const Chat chat(each);
        const Matcher many(constrain(chat.format(), turn_options));
        const ToolCall call{chat.format().new_id("tool99", 0), "tool99", R"({"path": "a"})"};
        const std::string text = chat.generate({.calls = {call}}).text;
        EXPECT_TRUE(many.is_triggered_by(text) && many.allows(text)) << each.name;
    }
}

}  // namespace
}  // namespace reprise::tools
