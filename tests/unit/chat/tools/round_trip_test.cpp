// Each template prints a turn, which the parser must read back and the grammar must allow.

#include <fmt/format.h>
#include <gmock/gmock.h>

#include <algorithm>
#include <ranges>

#include "chat/tools/constraint.h"
#include "chat/tools/syntax.h"
#include "chat/tools/text.h"
#include "chat/tools/unwrapped.h"
#include "matcher.h"
#include "support.h"

namespace reprise::tools {
namespace {

/// The same for arguments that differ only in white space between tokens, and in how characters are escaped.
std::string normalized(const std::string& json) {
    static const jinja::Template printer("{{ value | tojson }}");
    return printer.render(jinja::Dict{{"value", jinja::Value::from_json(json)}}).bytes();
}

class RoundTrip : public testing::TestWithParam<Family> {
protected:
    /// Keys are in the order of the alphabet, as some templates sort them.
    [[nodiscard]] ToolCall call(size_t index, const std::string& name, const std::string& arguments) const {
        return {.id = chat.format().new_id(name, index), .name = name, .arguments = arguments};
    }

    [[nodiscard]] ToolCall simple_call() const { return call(0, "write", R"({"path": "a.txt"})"); }

    /// A turn as the next prompt has it. Where the prompt opens reasoning, the opening goes on to its end.
    [[nodiscard]] Generation replay(const Message& message) const {
        Generation turn = chat.generate(message, /*has_results=*/true);
        if (!chat.opening(/*thinks=*/false).contains("<think>") || !turn.text.contains("</think>"))
            return turn;
        return {fmt::format("{}{}</think>", turn.opening, before(turn.text, "</think>")),
                std::string(after(turn.text, "</think>"))};
    }

    void check(Message message) const {
        const Generation generated = chat.generate(message);
        SCOPED_TRACE(fmt::format("{:?} then {:?}", generated.opening, generated.text));
        const TurnOptions turn_options{.tools = sample_tools(), .opening = generated.opening};
        const Message parsed = parse(chat.format(), turn_options, generated.text);
        EXPECT_EQ(parse(chat.format(), turn_options, generated.text, generated.text.size()), parsed);

        // Many templates leave out reasoning, or content beside calls.
        if (!generated.text.contains(message.reasoning)) message.reasoning.clear();
        if (!message.calls.empty() && !generated.text.contains(message.content)) message.content.clear();
        check_same(parsed, message, generated.text);

        const Matcher matcher(constrain(chat.format(), turn_options));
        EXPECT_TRUE(matcher.allows(generated.text));
        // Functionary's calls have no marker that could start a grammar after content.
        if (message.calls.empty() || generated.text.starts_with("all\n")) return;
        // A key that the schema lacks shows that the grammar did hold.
        std::string unknown = generated.text;
        EXPECT_FALSE(matcher.allows(unknown.replace(unknown.find("path"), 4, "oath")));
    }

    static void check_same(Message parsed, Message wanted, std::string_view text) {
        ASSERT_FALSE(parsed.is_in_call) << parsed;
        ASSERT_EQ(parsed.calls.size(), wanted.calls.size()) << parsed;
        for (auto [got, given] : std::views::zip(parsed.calls, wanted.calls)) {
            got.arguments = normalized(got.arguments);
            // An id counts only if it comes before the arguments.
            if (!text.contains(given.id) || text.contains("\"id\": ")) given.id.clear();
        }
        EXPECT_EQ(parsed, wanted);
    }

    const Chat chat{GetParam()};
};

TEST_P(RoundTrip, Content) {
    check({.content = "Hello, wörld: 1 < 2 and [a] {b}.\n\nBye"});
}

TEST_P(RoundTrip, ReasoningAndContent) {
    check({.reasoning = "Let me see.\n\nSo: ünïcode", .content = "Hello"});
}

TEST_P(RoundTrip, OneCall) {
    check({.calls = {simple_call()}});
}

TEST_P(RoundTrip, SeveralCalls) {
    if (!chat.format().replay().several_calls) GTEST_SKIP() << "The template takes one call at a time";
    check({.calls = {simple_call(), call(1, "net.ping-2", "{}"), call(2, "write", R"({"path": "b"})")}});
}

TEST_P(RoundTrip, ReasoningAndACall) {
    check({.reasoning = "I should write.", .calls = {simple_call()}});
}

TEST_P(RoundTrip, ContentAndACall) {
    const Message message{.content = "Writing it.", .calls = {simple_call()}};
    const std::string text = chat.generate(message).text;
    if (!text.contains("a.txt") || text.find(message.content) > text.find("a.txt") ||
        text.contains("analysis"))
        GTEST_SKIP() << "The template has no content before calls";
    check(message);
}

TEST_P(RoundTrip, AwkwardStrings) {
    check(
        {.calls = {call(0, "write",
                        R"({"body": "\n  if (a < b && c) {\n\t\"q\" \\n 'é' 日本 🙂 }</p>\n\n", "note": "", )"
                        R"("path": "123"})")}});
}

TEST_P(RoundTrip, NestedValues) {
    check({.calls = {call(0, "write",
                          R"({"append": true, "note": null, "path": "true", "ratio": 1.0, )"
                          R"("rows": [{"a": [1, -2.5, false, null], "b": {"c": "x, y}"}}, {}]})")}});
}

TEST_P(RoundTrip, ArgumentsInAnotherOrderThanTheSchemas) {
    const std::string inner =
        R"("type": "object", "required": ["qz", "qa"], "properties": {"qz": {}, "qm": {}, "qa": {}})";
    const Tool tool{.name = "write",
                    .parameters = fmt::format(R"({{"required": ["zz", "aa"], "properties": {{
        "zz": {{"type": "array", "items": {{{}}}}}, "mm": {{"type": "integer"}}, "aa": {{"type": "string"}}}}}})",
                                              inner)};
    const auto allows = [&](const std::string& arguments) {
        const Generation generated = chat.generate({.calls = {call(0, "write", arguments)}});
        const TurnOptions turn_options{.tools = {tool}, .opening = generated.opening};
        EXPECT_EQ(normalized(parse(chat.format(), turn_options, generated.text).calls.at(0).arguments),
                  arguments);
        return Matcher(constrain(chat.format(), turn_options)).allows(generated.text);
    };
    EXPECT_TRUE(allows(R"({"aa": "x", "mm": 1, "zz": [{"qa": 1, "qm": 2, "qz": 3}]})"));
    EXPECT_FALSE(allows(R"({"aa": "x", "mm": 1, "zz": [{"qa": 1, "qm": 2}]})"));
    EXPECT_FALSE(allows(R"({"aa": "x", "mm": 1})"));
}

TEST_P(RoundTrip, ACallWithoutItsOuterTag) {
    const CallSyntax& syntax = chat.format().syntax().calls;
    const std::vector<Unwrapped> forms = unwrapped_forms(syntax);
    if (forms.empty()) GTEST_SKIP() << "The format has no outer tag";
    const Generation generated = chat.generate({.calls = {simple_call()}});
    const std::string text = replaced(generated.text, syntax.opens.front(), forms.back().open);
    const TurnOptions turn_options{.tools = sample_tools(), .opening = generated.opening};
    EXPECT_EQ(parse(chat.format(), turn_options, text), parse(chat.format(), turn_options, generated.text));
    const Matcher matcher(constrain(chat.format(), turn_options));
    EXPECT_TRUE(matcher.allows(text)) << text;
    EXPECT_EQ(matcher.allows(replaced(text, "path", "oath")), !forms.back().has_markup) << text;
}

TEST_P(RoundTrip, ACallCutAtAnyByteIsContentOrTheStartOfThatCall) {
    const Generation generated =
        chat.generate({.calls = {call(0, "write", R"({"path": "é\"", "ratio": 10})")}});
    const TurnOptions turn_options{.tools = sample_tools(), .opening = generated.opening};
    const std::string whole = parse(chat.format(), turn_options, generated.text).calls.at(0).arguments;
    size_t unfinished = 0;
    for (size_t size = 0; size < generated.text.size(); ++size) {
        const Message cut = parse(chat.format(), turn_options, generated.text.substr(0, size), 1000);
        if (cut.calls.empty()) continue;
        EXPECT_EQ(cut.content, "") << size;
        EXPECT_THAT(whole, testing::StartsWith(std::string(before(cut.calls[0].arguments, "\uFFFD"))));
        EXPECT_EQ(cut.is_in_call, cut.calls[0].arguments != whole) << cut;
        unfinished += cut.is_in_call ? 1 : 0;
    }
    EXPECT_GT(unfinished, 10);
}

/// This is what lets the next request reuse the state of the call.
TEST_P(RoundTrip, AnyRequiredCallIsReplayedAsItWasWritten) {
    const Tool tool{.name = "write", .parameters = R"({"required": ["body", "mode", "path"], "properties": {
        "append": {"type": "boolean"},
        "body": {"type": "string", "pattern": "^[aé]{1,3}$"},
        "mode": {"enum": ["r w", 1.0, [true, {"k": 2}]]},
        "path": {"const": "ü.txt"}}})"};
    const std::string opening = replay({.calls = {simple_call()}}).opening;
    const TurnOptions turn_options{.tools = {tool},
                                   .choice = ToolChoice::required,
                                   .parallel = false,
                                   .allows_reasoning = false,
                                   .opening = opening};
    const Matcher matcher(constrain(chat.format(), turn_options));

    std::string alphabet = "\néü｜▁";
    for (char ascii = ' '; ascii <= '~'; ++ascii) alphabet += ascii;
    std::mt19937 random(GetParam().name.size());
    for (int round = 0; round < 4; ++round) {
        const std::string text = matcher.wander(random, alphabet);
        Message parsed = parse(chat.format(), turn_options, text);
        ASSERT_EQ(parsed.calls.size(), 1) << text;
        EXPECT_EQ(parsed.content, "");
        const bool has_own_id = !parsed.calls[0].id.empty();
        if (!has_own_id) parsed.calls[0].id = "abcdefghi";

        std::string replayed = replay(parsed).text;
        // The model cannot know the id, the count or the indent that these templates print.
        if (replayed.contains(":0<|tool_call_argument") || replayed.contains("```json\n[")) continue;
        replayed = replaced(replayed, R"(, "id": "abcdefghi")", "");
        if (GetParam().name == "Reka-Edge")
            replayed = replaced(replaced(replayed, R"(\u00e9)", "é"), R"(\u00fc)", "ü");
        if (chat.format().syntax().calls.arguments.sorts_keys) {
            EXPECT_TRUE(std::ranges::is_permutation(replayed.substr(0, text.size()), text)) << text;
        } else {
            EXPECT_THAT(replayed, testing::StartsWith(text));
        }
    }
}

std::string test_name(const testing::TestParamInfo<Family>& info) {
    std::string name = info.param.name;
    std::ranges::replace_if(name, [](char byte) { return !is_alphanumeric(byte); }, '_');
    return name;
}

INSTANTIATE_TEST_SUITE_P(Own, RoundTrip, testing::ValuesIn(own_families()), test_name);
INSTANTIATE_TEST_SUITE_P(Shared, RoundTrip, testing::ValuesIn(shared_families()), test_name);

}  // namespace
}  // namespace reprise::tools
