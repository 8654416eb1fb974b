#include "server/http/json.h"

#include <array>
#include <cmath>
#include <nlohmann/json.hpp>
#include <random>

#include "refusal.h"

namespace reprise::server {
namespace {

TEST(Field, NamesItsPathAndSaysWhatWasWanted) {
    const Json json = parse_body(R"({"list": [{}, {"n": 7, "s": "x"}]})");
    const Field second = Field(json)["list"].elements()[1];
    EXPECT_THAT([&] { return second["n"].integer(0, 5); },
                is_refused("`list[1].n` must be an integer from 0 to 5, not 7"));
    EXPECT_THAT([&] { return second["s"].number(); },
                is_refused("`list[1].s` must be a number, not a string"));
    EXPECT_THAT([&] { return second["a"]["b"].string(); },
                is_refused("`list[1].a.b` is missing: give a string"));
}

TEST(Field, TakesNullForAbsent) {
    const Json json = parse_body(R"({"a": null})");
    EXPECT_FALSE(Field(json)["a"]);
    EXPECT_TRUE(Field(json)["a"].boolean_or(true));
}

TEST(Field, ReadsAnIntegerOnlyIfNothingIsLost) {
    const Json json =
        parse_body(R"({"whole": 5.0, "part": 5.5, "huge": 1e30, "unsigned": 18446744073709551615})");
    EXPECT_EQ(Field(json)["whole"].integer(), 5);
    for (const char* name : {"part", "huge", "unsigned"}) {
        EXPECT_THAT([&] { return Field(json)[name].integer(); }, is_refused(name));
    }
}

TEST(ParseBody, CountsDepthOutsideStringsOnly) {
    const std::string brackets = std::string(300, '[') + std::string(300, ']');
    EXPECT_EQ(parse_body(R"({"a": "\")" + brackets + "\"}")["a"], "\"" + brackets);
    EXPECT_THAT([&] { parse_body(R"({"a": )" + brackets + "}"); }, is_refused("nested"));
}

TEST(ParseBody, BuildsWhatTheLibrarysOwnParserDoes) {
    std::mt19937 random(1);
    const auto value = [&](this const auto& self, size_t depth) -> std::string {
        constexpr std::array kScalars{
            "null", "true", "-1", "18446744073709551615", "0.5", R"("")", R"("a text of some length")"};
        if (depth == 0 || random() % 3 == 0) return kScalars.at(random() % kScalars.size());
        const bool is_object = random() % 2 == 0;
        std::string members;
        for (size_t left = random() % 6; left > 0; --left) {
            // Keys are short or long, and often come again.
            if (is_object) members += '"' + std::string(random() % 4 * 7, 'k') + "\":";
            members += self(depth - 1) + (left > 1 ? "," : "");
        }
        return is_object ? "{" + members + "}" : "[" + members + "]";
    };
    for (int run = 0; run < 300; ++run) {
        const std::string text = "[" + value(4) + "]";
        ASSERT_EQ(to_text(parse_list_body(text)), to_text(Json::parse(text))) << text;
    }
}

TEST(ToText, TellsNeighbouringFloatsApart) {
    const float next = std::nextafter(-0.1F, 0.0F);
    EXPECT_EQ(Json::parse(to_text(next)).get<double>(), next);
}

}  // namespace
}  // namespace reprise::server
