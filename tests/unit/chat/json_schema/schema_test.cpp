#include "chat/json_schema/schema.h"

#include <fmt/format.h>
#include <gtest/gtest.h>

#include <random>
#include <string>
#include <vector>

#include "chat/json_schema/matcher.h"
#include "chat/json_schema/value.h"
#include "refusal.h"

namespace reprise::json_schema {
namespace {

using testing::ElementsAre;
using testing::FieldsAre;
using testing::IsEmpty;
using Texts = std::vector<std::string>;

void expect_grammar(const std::string& grammar, const Texts& allowed, const Texts& refused) {
    const Matcher matcher(grammar);
    for (const std::string& text : allowed) EXPECT_TRUE(matcher.matches(text)) << shorten(text);
    for (const std::string& text : refused) EXPECT_FALSE(matcher.matches(text)) << shorten(text);
}

void expect_schema(const std::string& schema, const Texts& allowed, const Texts& refused) {
    SCOPED_TRACE(schema);
    expect_grammar(to_grammar(schema), allowed, refused);
}

void expect_strings(const std::string& keyword, const std::string& value, Texts allowed, Texts refused) {
    for (std::string& text : allowed) text = quote(text);
    for (std::string& text : refused) text = quote(text);
    expect_schema(fmt::format(R"({{"{}": {}}})", keyword, quote(value)), allowed, refused);
}

void expect_refusal(const std::string& schema, const std::string& words) {
    EXPECT_THAT([&] { to_grammar(schema); }, is_refused(words)) << shorten(schema);
}

std::string times(size_t count, std::string_view text) {
    std::string all;
    while (count-- > 0) all += text;
    return all;
}

std::string letters(size_t count) {
    return quote(std::string(count, 'a'));
}

TEST(Schema, AllowsOnlyWellFormedJson) {
    expect_schema("true",
                  {"-0.5e+10", R"("\u00e9\u0041\ud83d\ude00\/\u001F")", "[ ]", R"({"a":{"b":[1,2]}})"},
                  {"", "01", "1.", "+1", "1e999", "\"\n\"", R"("\x")", R"("\ud83d")", R"("\ude00")", "[1,]",
                   R"({"a"})", R"({"a":1,})"});
    expect_schema("{}", {"{}", R"({"a": 1})"}, {"1", "[]"});
}

TEST(Schema, BoundsWhiteSpaceAndDigits) {
    expect_schema("true", {"[ 1,\n" + times(40, " ") + "2\n]", times(20, "9"), "0." + times(20, "9")},
                  {" 1", "1\n", "[  1]", "[\n\n1]", "[1 ,2]", "[\n" + times(41, " ") + "1]", times(21, "9"),
                   "0." + times(21, "9")});
}

TEST(Schema, KeepsPropertiesInOrder) {
    expect_schema(
        R"({"properties": {"path": {}, "body": {}, "append": {}}, "required": ["body"]})",
        {R"({"path":1,"body":2,"append":3})", R"({"body":2})"},
        {R"({"body":2,"path":1})", R"({"path":1})", R"({"body":2,"body":2})", R"({"body":2,"x":1})"});
    expect_schema(R"({"allOf": [{"properties": {"z": {}}}], "properties": {"a": {}}})", {R"({"z":1,"a":1})"},
                  {R"({"a":1,"z":1})"});
}

TEST(Schema, OtherPropertiesCannotPoseAsListedOnes) {
    expect_schema(R"({"properties": {"ab": {"type": "null"}}, "additionalProperties": true})",
                  {R"({"ab":null,"a":1,"abc":1})"}, {R"({"ab":1})", R"({"a\u0062":1})", R"({"x":1,"ab":1})"});
}

TEST(Schema, WritesWholeTuplesUnlessToldOtherwise) {
    expect_schema(R"({"prefixItems": [{}, {}]})", {"[1,2]"}, {"[1]", "[1,2,3]"});
    expect_schema(R"({"prefixItems": [{}, {}], "minItems": 0, "maxItems": 3})", {"[]", "[1]", "[1,2,3]"},
                  {"[1,2,3,4]"});
    expect_schema(R"({"prefixItems": [{}, false]})", {"[1]"}, {"[1,2]"});
}

TEST(Schema, ReadsOlderDialects) {
    expect_schema(R"({"type": "integer", "nullable": true, "minimum": 1, "exclusiveMinimum": true})",
                  {"2", "null"}, {"1"});
    expect_schema(R"({"items": {"$ref": "a.json#/x"}, "$defs": {"a": {"$id": "a.json", "x": {"const": 1}}}})",
                  {"[1]"}, {"[2]"});
}

TEST(Schema, CountsPastTheMatchersLimitOnRepetitions) {
    expect_schema(R"({"maxLength": 2000})", {letters(0), letters(1000), letters(1999), letters(2000)},
                  {letters(2001)});
    expect_schema(R"({"minLength": 1100, "maxLength": 3333})", {letters(1100), letters(2100), letters(3333)},
                  {letters(1099), letters(3334)});
    expect_schema(R"({"minLength": 2001})", {letters(2001), letters(4000)}, {letters(2000)});
}

TEST(Schema, AllowsJustTheIntegersOfARange) {
    const std::vector<int> ends{-1000, -101, -10, -1, 0, 1, 9, 19, 100, 255, 909};
    for (size_t low = 0; low < ends.size(); ++low) {
        const int min = ends[low];
        const int max = ends[std::min(low + low % 4, ends.size() - 1)];
        const Matcher matcher(
            to_grammar(fmt::format(R"({{"type":"integer","minimum":{},"maximum":{}}})", min, max)));
        for (int n = min - 120; n <= max + 120; ++n)
            ASSERT_EQ(matcher.matches(std::to_string(n)), min <= n && n <= max)
                << min << " " << max << " " << n;
    }
}

TEST(Schema, KeepsNumbersInRangeOnceTheyAreRounded) {
    expect_schema(R"({"exclusiveMinimum": -0.05, "exclusiveMaximum": 1})", {"-0.049", "0", "0.50", "0.999"},
                  {"-0.05", "-0.050", "-0.1", "1", "1.0", "0.99999999999999999", "00", "0.", "1e5"});
    expect_schema(R"({"minimum": 1e-30, "maximum": 2e-30})", {"0." + times(29, "0") + "15"}, {"0"});
    expect_schema(R"({"minimum": -1.7976931348623157e308, "maximum": 1e30})", {"-12.5", "7"},
                  {times(31, "9")});
    expect_schema(R"({"multipleOf": 0.01})", {"19.99", "-3", "0.100"}, {"0.001"});
}

TEST(Schema, FollowsPatterns) {
    expect_strings("pattern", R"(^\d+$)", {"0", "123"}, {"", "1a", "1\n"});
    expect_strings("pattern", "b+c", {"bc", "abbc\n"}, {"b", "cb"});
    expect_strings("pattern", "(^|,)a($|,)", {"a", "x,a", "a,x"}, {"xa", "ax"});
    expect_strings("pattern", R"(^(?<n>a|bc){2,}?[\d-x]{,$)", {"abc-{,", "aaax{,"}, {"a1{,", "aaa{,"});
    expect_strings("pattern", R"(^[^"\\]\ud83d\ude00\u{e9}\cJ[^]$)", {"\t\U0001F600\u00E9\n\""},
                   {"\"\U0001F600\u00E9\n\""});
    expect_strings("pattern", "^(a*)*(|b)$", {"", "aab"}, {"bb"});
}

TEST(Schema, KnowsTheCalendar) {
    expect_strings("format", "date", {"2024-02-29", "2400-02-29", "2023-10-31"},
                   {"2023-02-29", "1900-02-29", "2023-04-31", "2023-13-01", "0000-01-01"});
}

TEST(Schema, KeepsHostNamesWithinTheirLimits) {
    expect_strings("format", "hostname", {"a-b.example"}, {times(64, "a"), times(127, "a.") + "a", "a-.b"});
}

TEST(Schema, RelaxesOnlyWhatItCannotEnforce) {
    expect_strings("pattern", R"(^(?!x)(?=.*\d)\w{2}(?<!2)\b$)", {"a1", "a2"}, {"a", "a-", "x1", "aa"});
    expect_strings("pattern", R"(^(a|b)-\1$)", {"a-a", "a-z"}, {"c-c"});
    expect_strings("pattern", R"(^\p{Lu}[^\p{L}]$)", {"A1", "\u00C9\u2014"}, {"a1", "Aa"});
    expect_strings("pattern", "^a{2,100000}$", {"aa", times(50, "a")}, {"a", "ab"});
    expect_schema(R"({"pattern": "(", "maxLength": 1})", {letters(1)}, {letters(2)});
    expect_schema(R"({"pattern": "^a+$", "minLength": 2, "maxLength": 99999})", {letters(2)},
                  {letters(1), R"("bb")"});
    expect_schema(R"({"type": "integer", "not": {"const": 1}})", {"1", "2"}, {"1.5"});
    expect_schema(R"({"items": {"$ref": "elsewhere.json"}})", {"[1,null]"}, {"1"});
}

TEST(Schema, SaysWhereNothingSatisfiesIt) {
    expect_refusal("false", "is satisfied by nothing: at #, no type is allowed");
    expect_refusal(R"({"minItems": 5, "maxItems": 2})", "at #, minItems is above maxItems");
    expect_refusal(
        R"({"properties": {"a": false, "b": {"items": {"enum": []}, "minItems": 1}}, "required": ["b"]})",
        "at #/properties/b/items, no value of `enum`");
    expect_refusal(R"({"type": "integer", "minimum": 1.2, "maximum": 1.8})", "no integer is in its range");
    expect_refusal(R"({"pattern": "^abc$", "maxLength": 2})", "no string has");
    expect_refusal(R"({"allOf": [{"type": "string"}, {"type": "null"}]})", "at #/allOf/0, no type");
    expect_refusal(R"({"required": ["a"], "additionalProperties": false})", "at #/additionalProperties");
    expect_refusal(R"({"minProperties": 1, "additionalProperties": false})", "too few properties");
    expect_refusal(R"({"items": {"const": 1}, "uniqueItems": true, "minItems": 2})", "fewer distinct items");
    expect_refusal(R"({"$ref": "#"})", "contains itself without end");
    expect_refusal(R"({"items": {"$ref": "#"}, "minItems": 1})", "contains itself without end");
}

TEST(Schema, RefusesMistakesUnlessToldToIgnoreThem) {
    expect_refusal(R"({"a": )", "is not valid JSON at byte 7");
    for (const char* mistake : {R"({"type": "text"})", R"({"$ref": "#/absent"})", "5"}) {
        const std::string schema = fmt::format(R"({{"items": {}}})", mistake);
        expect_refusal(schema, "is not valid at #/items");
        Builder builder;
        expect_grammar(builder.finish(builder.rule_for(Schema(schema, Strictness::lenient))), {"[1]"}, {"1"});
    }
}

TEST(Schema, RefusesWhatIsTooDeep) {
    const auto nested = [](size_t depth) { return times(depth, R"({"items":)") + "{}" + times(depth, "}"); };
    expect_refusal(nested(10'000), "is nested more than 256 deep");
    expect_schema(nested(250), {"[[[]]]"}, {"[[[1]]]"});
}

TEST(Schema, FollowsEachReferenceOnce) {
    for (const std::string keyword : {"anyOf", "allOf", "prefixItems"}) {
        std::string schema = R"({"$ref": "#/0", "60": {"const": 1})";
        for (int n = 0; n < 60; ++n)
            schema += fmt::format(R"(,"{0}": {{"{1}": [{{"$ref": "#/{2}"}}, {{"$ref": "#/{2}"}}]}})", n,
                                  keyword, n + 1);
        EXPECT_LT(to_grammar(schema + "}").size(), 10'000) << keyword;
    }
}

TEST(Schema, KeepsTheMatchersStacksFew) {
    const Matcher sums(to_grammar(R"({"anyOf": [{"const": 1},
        {"properties": {"of": {"$ref": "#"}, "op": {"const": "+"}}, "required": ["of", "op"]},
        {"properties": {"of": {"$ref": "#"}, "op": {"const": "-"}}, "required": ["of", "op"]}]})"));
    const std::string deep = times(12, R"({"of":)") + "1" + times(12, R"(,"op":"-"})");
    EXPECT_TRUE(sums.matches(deep));
    EXPECT_LE(sums.max_ways(deep), 6);

    std::string schema = R"({"properties": {"": {})";
    for (int n = 0; n < 2000; ++n) schema += fmt::format(R"(, "p{}": {{"const": 1}})", n);
    const Matcher wide(to_grammar(schema + "}}"));
    EXPECT_TRUE(wide.matches(R"({"p7":1,"p1999":1})"));
    EXPECT_LE(wide.max_ways(R"({"p7":1,"p1999":1})"), 12);
}

TEST(MutatedSchemas, GiveAGrammarOrAreRefused) {
    const std::string seed =
        R"({"$defs": {"n": {"type": ["integer", "null"], "minimum": -12, "maximum": 345}},
        "properties": {"a": {"$ref": "#/$defs/n"}, "b": {"pattern": "^(x|[a-c]{2,3})*\\d$", "maxLength": 12},
        "c": {"anyOf": [{"enum": [1.5, "é"]}, {"items": {"$ref": "#"}, "minItems": 1}]}}, "required": ["a"]})";
    ASSERT_TRUE(Matcher(to_grammar(seed)).matches(R"({"a": 7})"));

    std::mt19937 random(1);
    const auto below = [&](size_t bound) { return random() % bound; };
    int refused = 0;
    constexpr int kRuns = 400;
    for (int run = 0; run < kRuns; ++run) {
        std::string schema = seed;
        schema.replace(below(seed.size()), below(3), seed.substr(below(seed.size()), below(3)));
        try {
            ASSERT_FALSE(Matcher(to_grammar(schema)).matches(R"({"a": 7,})")) << schema;
        } catch (const Error& error) {
            ASSERT_EQ(error.kind(), ErrorKind::invalid) << schema;
            ++refused;
        }
    }
    EXPECT_GT(refused, kRuns / 10);
    EXPECT_LT(refused, kRuns * 9 / 10);
}

TEST(Builder, ListsProperties) {
    const Schema schema(R"({"$ref": "#/$defs/call", "$defs": {"unit": {"enum": ["c", "f", null]}, "call": {
        "properties": {"unit": {"$ref": "#/$defs/unit"}, "never": false, "n": {"type": "number"}},
        "anyOf": [{"required": ["n", "any"]}, {"required": ["n"]}]}}})");
    EXPECT_THAT(Builder().properties(schema),
                ElementsAre(FieldsAre("unit", false, Types{Type::string, Type::null}, ElementsAre("c", "f")),
                            FieldsAre("n", true, Types{Type::number}, IsEmpty()),
                            FieldsAre("any", false, Types::all(), IsEmpty())));
}

TEST(Builder, GivesTheRuleOfOneProperty) {
    Builder builder;
    const Schema schema(R"({"properties": {"a": {"$ref": "#/x"}, "b": false}, "x": {"enum": [1, "x"]}})");
    EXPECT_THAT([&] { builder.rule_for(schema, "b"); }, is_refused("at #/properties/b"));
    expect_grammar(builder.finish(builder.rule_for(schema, "a")), {"1", R"("x")"}, {"2"});
    expect_grammar(builder.finish(builder.rule_for(schema, "a", {Type::number})), {"1"}, {R"("x")"});
}

TEST(Builder, KeepsTheReferencesOfSchemasApart) {
    Builder builder;
    const std::string one = builder.rule_for(Schema(R"({"$ref": "#/x", "x": {"const": 1}})"));
    const std::string two = builder.rule_for(Schema(R"({"$ref": "#/x", "x": {"const": 2}})"));
    const std::string first = builder.add_rule("my tool!", one + " " + literal("\"\\\n\u00E9"));
    const std::string second = builder.add_rule("my tool!", builder.space() + " " + two);
    expect_grammar(builder.finish(first + " " + second), {"1\"\\\n\u00E9 2"}, {"2\"\\\n\u00E9 1"});
}

TEST(Builder, MatchesTextUpToATerminator) {
    Builder builder;
    expect_grammar(builder.finish(builder.text_without("aab")), {"", "aaa", "ab\n\u00E9aa"},
                   {"aab", "aaab", "xaabx"});
    expect_grammar(builder.finish(builder.text_through("aba")), {"aba", "xaaba"}, {"", "ab", "ababa"});
}

TEST(Builder, HoldsAHundredLongTools) {
    Builder builder;
    std::string rule;
    for (int tool = 0; tool < 100; ++tool) {
        std::string schema = R"({"properties": {"when": {"format": "date-time"})";
        for (int n = 0; n < 10; ++n) {
            schema += fmt::format(
                R"(, "count_{0}_{1}": {{"type": "integer", "minimum": 1, "maximum": {0}{1}1}})"
                R"(, "mode_{0}_{1}": {{"enum": ["quick {0}", "thorough {1}"], "description": "{2}"}})"
                R"(, "paths_{0}_{1}": {{"items": {{"pattern": "^/[a-z]+$", "maxLength": 4096}}, "maxItems": 50}})",
                tool + 1, n, times(300, "x"));
        }
        rule = builder.rule_for(Schema(schema + "}}"));
    }
    expect_grammar(builder.finish(rule), {R"({"count_100_9":10091,"paths_100_9":["/a"]})"},
                   {R"({"count_100_9":10092})", R"({"paths_100_9":["a"]})", R"({"when":"now"})"});
}

}  // namespace
}  // namespace reprise::json_schema
