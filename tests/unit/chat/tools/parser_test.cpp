#include "chat/tools/parser.h"

#include <gmock/gmock.h>

#include <random>

#include "base/utf8.h"
#include "chat/tools/text.h"
#include "support.h"

namespace reprise::tools {
namespace {

using Kind = Delta::Kind;
using testing::ElementsAre;
using testing::IsEmpty;

Message read(std::string_view family_name, std::string_view text, std::string opening = "") {
    return parse(format_of(family_name), {.tools = sample_tools(), .opening = std::move(opening)}, text);
}

Message calling(std::string arguments, std::string content = "") {
    return {.content = std::move(content), .calls = {{.name = "write", .arguments = std::move(arguments)}}};
}

std::string hermes_call(const std::string& arguments) {
    return "<tool_call>\n{\"name\": \"write\", \"arguments\": " + arguments + "}\n</tool_call>";
}

/// The JSON that a raw value becomes.
std::string typed(const std::string& key, const std::string& value) {
    const Message message = read("glm", "<tool_call>write\n<arg_key>" + key + "</arg_key>\n<arg_value>" +
                                            value + "</arg_value>\n</tool_call>");
    const std::string_view json = after(message.calls.at(0).arguments, ":");
    return std::string(json.substr(0, json.size() - 1));
}

TEST(Parser, SendsTheNameOnceAndArgumentsAsTheyGrow) {
    Parser parser(format_of("qwen_xml"), {.tools = sample_tools()});
    EXPECT_THAT(parser.feed("Sure"), ElementsAre(Delta{Kind::content, "Sure"}));
    EXPECT_THAT(parser.feed("\n<tool_call>\n<function=wri"), IsEmpty());
    EXPECT_THAT(parser.feed("te>\n<parameter=body>\nline \"1"),
                ElementsAre(Delta{Kind::call, "write"}, Delta{Kind::arguments, R"({"body":"line \"1)"}));
    EXPECT_THAT(parser.feed("\n</p"), IsEmpty());
    EXPECT_THAT(parser.feed(">"), ElementsAre(Delta{Kind::arguments, R"(\n</p>)"}));
    EXPECT_THAT(parser.feed("\n</parameter>\n<parameter=rows>\n[{\"a\": \"b"),
                ElementsAre(Delta{Kind::arguments, R"(","rows":[{"a": "b)"}));
    EXPECT_TRUE(parser.is_in_call());
    EXPECT_THAT(parser.feed("\"}]\n</parameter>\n</function>"), ElementsAre(Delta{Kind::arguments, "\"}]}"}));
    EXPECT_FALSE(parser.is_in_call());
    EXPECT_THAT(parser.finish(), IsEmpty());
}

TEST(Parser, HoldsNothingBackWhereNoMarkerCanFollow) {
    Parser parser(format_of("plain"), {});
    EXPECT_THAT(parser.feed("\n <tool_call>\n"), ElementsAre(Delta{Kind::content, "\n <tool_call>\n"}));
}

TEST(Parser, KeepsTheOrderOfKeysAndTheSpellingOfNumbers) {
    const std::string arguments = R"({"path":"é",  "ratio": 1.0, "body": "\u00e9", "rows": [1E+2, -0.50]})";
    EXPECT_EQ(read("hermes", hermes_call(arguments)), calling(arguments));
    EXPECT_EQ(read("gemma", R"(<|tool_call>call:write{path:<|"|>é<|"|>,a b:1.0}<tool_call|>)"),
              calling(R"({"path":"é","a b":1.0})"));
}

TEST(Parser, TypesRawValuesByTheSchema) {
    EXPECT_EQ(typed("path", "12"), R"("12")");
    EXPECT_EQ(typed("path", "null"), R"("null")");
    EXPECT_EQ(typed("path", "[1]"), R"("[1]")");
    EXPECT_EQ(typed("path", R"( "a" )"), R"(" \"a\" ")");
    EXPECT_EQ(typed("ratio", " 1.50 "), "1.50");
    EXPECT_EQ(typed("ratio", "many"), R"("many")");
    EXPECT_EQ(typed("ratio", ""), R"("")");
    EXPECT_EQ(typed("append", "False"), "false");
    EXPECT_EQ(typed("note", "None"), "null");
    EXPECT_EQ(typed("note", "None of it"), R"("None of it")");
    EXPECT_EQ(typed("note", "7"), R"("7")");
    EXPECT_EQ(typed("rows", R"([{'a': "it's", 'b': True}])"), R"([{"a": "it's", "b": true}])");
    EXPECT_EQ(typed("unlisted", "[1, 2]"), "[1, 2]");
    EXPECT_EQ(typed("unlisted", "[1, 2] or so"), R"("[1, 2] or so")");
    EXPECT_EQ(typed("unlisted", "007"), R"("007")");
}

TEST(Parser, RepairsWhatIsNearlyJson) {
    EXPECT_EQ(read("hermes", hermes_call("{\"a\": \"x\ny\\d \\u12\", b: [1,], 'c': '\\x41\\'\\U0001F642',}")),
              calling(R"({"a": "x\ny\\d \\u12", "b": [1], "c": "\u0041'\ud83d\ude42"})"));
}

TEST(Parser, AcceptsMarkersWithOtherWhiteSpace) {
    EXPECT_EQ(read("hermes", R"(<tool_call>{"name":"write","arguments":{}}</tool_call>)"), calling("{}"));
    EXPECT_EQ(
        read("hermes", "\n\n<tool_call> {\n  \"name\" : \"write\",\n  \"arguments\": {}\n} </tool_call>\n"),
        calling("{}"));
}

TEST(Parser, DropsOnlyTheWhiteSpaceThatTheTemplatePutsBack) {
    Message wanted = calling("{}", "\n Hi \n");
    wanted.reasoning = "\nHm\n";
    EXPECT_EQ(read("hermes", "<think>\n\nHm\n\n</think>\n\n\n Hi \n\n" + hermes_call("{}")), wanted);
    EXPECT_EQ(read("hermes", "  Hi\n").content, "  Hi\n");
}

TEST(Parser, LeavesWhatIsNoCallInTheContent) {
    for (const std::string text : {"Use <tool_call> tags.", "<tool_call>\n{\"name\": 3}\n</tool_call>",
                                   "a <tool_c", "Then </think> and <think> are words."})
        EXPECT_EQ(read("hermes", text), Message{.content = text});
    EXPECT_EQ(read("glm", "<tool_call>tags are"), Message{.content = "<tool_call>tags are"});
}

TEST(Parser, ReadsOnAfterACall) {
    const Message message = read("hermes", "A\n" + hermes_call("{}") + "\nB\n" + hermes_call("{}"));
    EXPECT_EQ(message.content, "A\nB");
    EXPECT_EQ(message.calls.size(), 2);
}

TEST(Parser, NeverCompletesArgumentsThatBreakOff) {
    Message wanted = calling(R"({"path": "a")", "oops");
    wanted.is_in_call = true;
    EXPECT_EQ(read("llama", R"({"name": "write", "parameters": {"path": "a" oops)"), wanted);
}

TEST(Parser, TakesBareJsonForACallOnlyIfItNamesATool) {
    EXPECT_EQ(read("llama", R"({"name": "write", "parameters": {}})"), calling("{}"));
    EXPECT_EQ(read("llama", R"(<|python_tag|>{"type": "function", "name": "write", "arguments": {}})"),
              calling("{}"));
    const std::string answer = R"({"name": "writer", "parameters": {}})";
    EXPECT_EQ(read("llama", answer), Message{.content = answer});
    EXPECT_EQ(read("hermes", replaced(hermes_call("{}"), "write", "writer")).calls.at(0).name, "writer");
}

TEST(Parser, TakesMarkupWithoutItsOuterTagForACallIfItNamesATool) {
    const std::string bare = "<function=write>\n<parameter=path>\na\n</parameter>\n</function>";
    for (const std::string end : {"", "\n", "\n</tool_call>", "\n</tool_c"})
        EXPECT_EQ(read("qwen_xml", std::string("Sure\n").append(bare).append(end)),
                  calling(R"({"path":"a"})", "Sure"));
    EXPECT_EQ(read("qwen_xml", bare + "\n" + bare + "\n</tool_call>\n" + bare).calls.size(), 3);
    EXPECT_EQ(read("dsml", "<｜DSML｜invoke name=\"write\">\n</｜DSML｜invoke>\n</｜DSML｜calls>"),
              calling("{}"));
    for (const std::string& text :
         {replaced(bare, "write", "other"), std::string("Use <function=write> tags.")})
        EXPECT_EQ(read("qwen_xml", text), Message{.content = text});
}

TEST(Parser, TakesACallWithNoMarkupLeftOnlyAtTheStartOfTheAnswer) {
    const std::string json = R"({"name": "write", "arguments": {}})";
    for (const std::string& text : {json, "```json\n" + json + "\n```", "<tools>\n" + json + "\n</tools>"}) {
        EXPECT_EQ(read("hermes", text), calling("{}"));
        EXPECT_EQ(read("hermes", "As in " + text), Message{.content = "As in " + text});
    }
    EXPECT_EQ(read("mistral_list", "[" + json + "]"), calling("{}"));
    EXPECT_EQ(read("gemma", "call:write{}<tool_call|>"), calling("{}"));
    EXPECT_EQ(read("python", "[write()]"), calling("{}"));

    EXPECT_EQ(parse(format_of("hermes"), {.tools = sample_tools(), .answer_schema = "{}"}, json).content,
              json);
    EXPECT_EQ(parse(format_of("hermes"), {.tools = {{.name = "write", .is_strict = true}}}, json).content,
              json);
}

TEST(Parser, ReadsNoCallsUnlessTheRequestAllowsThem) {
    const std::string text = "<think>a</think>" + hermes_call("{}");
    const Message wanted{.reasoning = "a", .content = hermes_call("{}")};
    EXPECT_EQ(parse(format_of("hermes"), {}, text), wanted);
    EXPECT_EQ(parse(format_of("hermes"), {.tools = sample_tools(), .choice = ToolChoice::none}, text),
              wanted);
}

TEST(Parser, StartsWhereThePromptEnds) {
    const std::string header = "<|im_start|>assistant\n";
    const std::string text = "\na</think>\n\nb";
    EXPECT_EQ(read("hermes", text, header + "<think>"), (Message{.reasoning = "a", .content = "b"}));
    EXPECT_EQ(read("hermes", text, header + "<think>\nSo"), (Message{.reasoning = "\na", .content = "b"}));
    EXPECT_EQ(read("hermes", text, header + "<think>\n\n</think>\n\n"), Message{.content = text});
    EXPECT_EQ(read("hermes", "\n\nb", header + "<think>\n</think>"), Message{.content = "b"});
    EXPECT_EQ(read("hermes", " <think>a", header + "Say"), Message{.content = " <think>a"});
    EXPECT_EQ(read("harmony", "b", "<|start|>assistant<|channel|>final<|message|>"), Message{.content = "b"});
}

TEST(Parser, CanLeaveReasoningInTheContent) {
    const std::string reasoning = "<think>\n" + hermes_call("{}") + "\n</think>\n\nHi";
    EXPECT_EQ(parse(format_of("hermes"), {.tools = sample_tools(), .extracts_reasoning = false},
                    reasoning + "\n" + hermes_call("{}")),
              calling("{}", reasoning));
}

TEST(Parser, TakesACallInReasoningOnlyIfTheTurnEndsWithIt) {
    const std::string thought = "Try\n" + hermes_call("{}");
    EXPECT_EQ(read("hermes", "<think>" + thought + "</think>No"),
              (Message{.reasoning = thought, .content = "No"}));
    EXPECT_EQ(read("hermes", "<think>" + thought + " or"), Message{.reasoning = thought + " or"});
    Message wanted = calling("{}");
    wanted.reasoning = thought + " or";
    EXPECT_EQ(read("hermes", "<think>" + thought + " or\n" + hermes_call("{}")), wanted);
}

TEST(Parser, GivesOnlyIdsThatCanBeReplayed) {
    const Message message =
        read("mistral_marks",
             "[TOOL_CALLS]write[CALL_ID]abcdefgh1[ARGS]{}[TOOL_CALLS]write[CALL_ID]abcdefgh1[ARGS]{}"
             "[TOOL_CALLS]write[CALL_ID]short[ARGS]{}[TOOL_CALLS]write[ARGS]{}");
    const auto has_id = [](const char* id) { return testing::Field(&ToolCall::id, id); };
    EXPECT_THAT(message.calls, ElementsAre(has_id("abcdefgh1"), has_id(""), has_id(""), has_id("")));
    EXPECT_EQ(read("mistral_list", R"([TOOL_CALLS][{"name": "write", "arguments": {}}])"), calling("{}"));
}

TEST(Parser, ReadsHarmonyAsModelsWriteIt) {
    Message wanted = calling("{}", "On it.");
    wanted.reasoning = "Hm";
    EXPECT_EQ(
        read("harmony",
             "<|channel|>analysis<|message|>Hm<|end|><|start|>assistant<|channel|>commentary<|message|>On it."
             "<|end|><|start|>assistant<|channel|>commentary to=functions.write "
             "<|constrain|>json<|message|>{}"),
        wanted);
}

TEST(Parser, RepairsBrokenCharacters) {
    EXPECT_EQ(read("hermes", "a\xFF\xE6\x97").content, "a\uFFFD\uFFFD");
}

/// Bits of a family's own turns, in any order.
std::string garbage(const std::vector<std::string_view>& parts, std::mt19937& random) {
    std::string text;
    for (size_t pieces = random() % 6 + 1, at = 0; pieces > 0; --pieces, at = random() % parts.size()) {
        for (size_t count = random() % 80; count > 0 && at < parts.size(); --count) text += parts[at++];
        if (random() % 3 == 0) text += static_cast<char>(random());
    }
    return text;
}

TEST(Parser, ReadsGarbageAlikeHoweverItIsChunked) {
    std::mt19937 random(6);  // NOLINT(bugprone-random-generator-seed): failures must repeat.
    size_t whole_calls = 0;
    for (const Family& each : own_families()) {
        const Chat chat(each);
        const ToolCall call{chat.format().new_id("write", 0), "write",
                            R"({"path": "é\n", "rows": [{"a": 1.5}]})"};
        const std::string turns =
            chat.generate({.calls = {call}}).text + chat.generate({.reasoning = "Hm", .content = "Hi"}).text;
        for (int round = 0; round < 100; ++round) {
            const std::string text = garbage(lexemes(turns), random);
            SCOPED_TRACE(each.name + ": " + text);
            const TurnOptions turn_options{.tools = sample_tools(), .opening = chat.opening(round % 4 == 0)};
            const Message message = parse(chat.format(), turn_options, text);
            ASSERT_EQ(parse(chat.format(), turn_options, text, 2 + random() % 50), message);
            if (message.calls.empty() || message.is_in_call) continue;
            EXPECT_TRUE(jinja::Value::from_json(message.calls.back().arguments).is(jinja::Value::Kind::dict));
            ++whole_calls;
        }
    }
    EXPECT_GT(whole_calls, 100);
}

TEST(Parser, LosesNoByteOfTextThatHasNoMarkers) {
    std::mt19937 random(7);  // NOLINT(bugprone-random-generator-seed): failures must repeat.
    constexpr std::string_view kBytes = "<>|[]{}\"/ \n\ntol_ca\xEF\xBD\x9C";
    for (const Family& each : own_families()) {
        std::string text = "x";
        while (text.size() < 3000) text += kBytes[random() % kBytes.size()];
        EXPECT_EQ(read(each.name, text + "x").content, utf8::repair(text + "x")) << each.name;
    }
}

}  // namespace
}  // namespace reprise::tools
