// What has no counterpart in Python. tests/integration/test_jinja.py compares the rest of the language.

#include "chat/jinja/template.h"

#include <gmock/gmock.h>

#include <array>
#include <random>
#include <string>
#include <thread>

#include "refusal.h"

namespace reprise::jinja {
namespace {

std::string render(const std::string& source, const Value& variables = Dict(),
                   const RenderOptions& options = {}) {
    return Template(source).render(variables, options).bytes();
}

auto rendering(const std::string& source, const RenderOptions& options = {}) {
    return [=] { render(source, Dict{{"list", List{1}}, {"dict", Dict()}}, options); };
}

std::string times(size_t count, const std::string& piece) {
    std::string whole;
    for (size_t done = 0; done < count; ++done) whole += piece;
    return whole;
}

// Renders with `a` and `b` tagged 1 and 2, and shows each tagged range as «tag:bytes».
std::string marked(const std::string& source, const std::string& a, const std::string& b = "") {
    const Text text = Template(source).render(Dict{{"a", Text(a, 1)}, {"b", Text(b, 2)}});
    std::string shown;
    size_t done = 0;
    for (const auto& [begin, end, tag] : text.tagged_ranges()) {
        shown += text.slice(done, begin).bytes() + "«" + std::to_string(tag) + ":" +
                 text.slice(begin, end).bytes() + "»";
        done = end;
    }
    return shown + text.bytes().substr(done);
}

TEST(Text, MergesNeighboursWithOneTag) {
    Text text("ab", 1);
    text.append(Text("c", 1));
    text.append(Text("", 2));
    text.append("d");
    text.append("e", 1);
    text.append(text, 1, 4);
    EXPECT_EQ(text.bytes(), "abcdebcd");
    EXPECT_THAT(text.tagged_ranges(), testing::ElementsAre(TaggedRange{0, 3, 1}, TaggedRange{4, 7, 1}));
}

TEST(Json, KeepsOrderKindsAndDigits) {
    const Value value = Value::from_json(R"({"z": 1, "a": [1.0, 18446744073709551616, null], "z": 2})");
    EXPECT_EQ(render("{{ v }}", Dict{{"v", value}}), "{'z': 2, 'a': [1.0, 18446744073709551616, None]}");
}

TEST(Json, RefusesWhatIsBrokenOrTooDeep) {
    EXPECT_THAT([] { Value::from_json("[1,]"); }, is_refused("not valid JSON at byte 4"));
    EXPECT_THAT([] { Value::from_json(""); }, is_refused("not valid JSON"));
    EXPECT_THAT([] { Value::from_json(times(100'000, "[")); }, is_refused("256 deep"));
    EXPECT_EQ(Value::from_json(times(256, "[") + times(256, "]")).list().size(), 1);
}

TEST(Dict, FindsKeysAmongManyAfterAnErasure) {
    Dict dict;
    for (int key = 0; key < 100; ++key) dict.set(key, -key);
    dict.erase(3);
    EXPECT_EQ(dict.find(3), nullptr);
    EXPECT_EQ(dict.find(99.0)->integer(), -99);
}

TEST(Tags, FollowJoiningAndCutting) {
    EXPECT_EQ(marked("{{ '<' + a ~ b + '>' }}", "x", "y"), "<«1:x»«2:y»>");
    EXPECT_EQ(marked("{{ (a + '-' + b)[1:-1] }} {{ (a + b)[::-2] }}", "éx", "yé"), "«1:x»-«2:y» «2:é»«1:x»");
    EXPECT_EQ(marked("{{ a|trim }}.{{ a.split()|join('+') }}", " x y "), "«1:x y».«1:x»+«1:y»");
    EXPECT_EQ(marked("{{ a.replace('-', '+') }} {{ a|replace('-', b) }}", "x-", "y"), "«1:x»+ «1:x»«2:y»");
    EXPECT_EQ(marked("{% for c in a %}{{ c }}{% endfor %} {{ a * 2 }}", "xy"), "«1:xy» «1:xyxy»");
}

TEST(Tags, FollowRewriting) {
    EXPECT_EQ(marked("{{ ('ß' + a + 'z')|upper }} {{ a.title() }}", "ßx"), "SS«1:SSX»Z «1:Ssx»");
    EXPECT_EQ(marked("{{ a|indent(1) }} {{ b|e }}", "x\ny", "<"), "«1:x\n» «1:y» «2:&lt;»");
    EXPECT_EQ(marked("{{ '%2s' % a }}{{ '({})'.format(a) }}{{ b % 1 }}", "x", "y%d"), " «1:x»(«1:x»)«2:y»1");
    EXPECT_EQ(marked("{{ strftime_now(a) }}", "x%%"), "«1:x%»");
}

TEST(Tags, FollowMacrosAndBlocks) {
    EXPECT_EQ(
        marked("{% macro m(v) %}({{ v }}){% endmacro %}{% set s %}{{ m(a) }}{% endset %}{{ s[1:] }}", "x"),
        "«1:x»)");
}

TEST(Tags, CoverEscapesButNotPunctuation) {
    EXPECT_EQ(marked("{{ {a: [b, 1]}|tojson }}", "\"", "y\n"), R"({"«1:\"»": ["«2:y\n»", 1]})");
    EXPECT_EQ(marked("{{ {a: b}|string }}", "x", "\t"), R"({'«1:x»': '«2:\t»'})");
    EXPECT_EQ(marked("{{ a|from_json|tojson }}", R"({"k":"\u003c"})"), R"({"«1:k»": "«1:<»"})");
}

TEST(Template, NamesTheLineOfAMistake) {
    EXPECT_THAT(rendering("a\n{# \n #}\n{{ 1 + }}"), is_refused("line 4: expected an expression"));
    EXPECT_THAT(rendering("\n{{ 'a\n"), is_refused("line 2: a string is never closed"));
    EXPECT_THAT(rendering("{% if 1 %}\n\n{{ dict.a.b }}{% endif %}"), is_refused("line 3: 'a' is undefined"));
    const std::string macro = "{% macro m(n) %}\n{{ 1 / n }}\n{% endmacro %}\n";
    EXPECT_THAT(rendering(macro + "{{ m(0) }}"), is_refused("line 2: division by zero"));
    EXPECT_THAT(rendering(macro + "{{ m(1)|nothing }}{{ m(1) + 1 }}"),
                is_refused("line 4: there is no filter"));
}

TEST(Template, RaisesItsOwnMessage) {
    EXPECT_THAT(rendering("{{ raise_exception('No') }}"),
                testing::ThrowsMessage<Raised>(testing::StrEq("No")));
}

TEST(Template, ChangesItsOwnContainersButNotItsVariables) {
    EXPECT_EQ(render("{% set l = [1] %}{% do l.append(2) %}{% do l.extend(l) %}{% do l.insert(0, 0) %}"
                     "{% do l.remove(2) %}{% do l.reverse() %}{{ l.pop(), l }}"),
              "(0, [2, 1, 1])");
    EXPECT_EQ(render("{% set d = {} %}{% do d.update(a=1) %}{{ d.setdefault('b', 2), d.pop('a'), d }}"),
              "(2, 1, {'b': 2})");
    EXPECT_THAT(rendering("{{ list.append(1) }}"), is_refused("cannot change a list"));
    EXPECT_THAT(rendering("{{ dict.update(a=1) }}"), is_refused("cannot change a dict"));
}

TEST(Template, RendersFromManyThreads) {
    const Template parsed("{% set s = s + '!' %}{% set l = l + [s|length] %}{{ s }}{{ l }}");
    const Value variables = Dict{{"s", "é"}, {"l", List{1}}};
    std::array<std::jthread, 4> threads;
    for (std::jthread& thread : threads) {
        thread = std::jthread([&] {
            for (int run = 0; run < 100; ++run) EXPECT_EQ(parsed.render(variables).bytes(), "é![1, 2]");
        });
    }
}

TEST(Template, KeepsBytesThatAreNotUtf8) {
    EXPECT_EQ(render("{{ s|length }}{{ s[::-1]|trim }}", Dict{{"s", "\x80 é\xC3"}}), "4\xC3é \x80");
}

TEST(Limits, StopLongWork) {
    const std::string loop = "{% for i in range(100) %}{% endfor %}done";
    EXPECT_THAT(rendering(loop, {.max_steps = 100}), is_refused("too many steps"));
    EXPECT_EQ(render(loop, Dict(), {.max_steps = 200}), "done");
    // Two lists of 2^60 items each, in a few kilobytes.
    const std::string doubled = times(60, "{% set a, b = [a, a], [b, b] %}") + "{{ a == b }}";
    EXPECT_THAT(rendering(doubled, {.max_steps = 10'000}), is_refused("too many steps"));
}

TEST(Limits, StopLargeResults) {
    EXPECT_EQ(render("{{ 'ab' * 5 }}", Dict(), {.max_output_bytes = 10}), "ababababab");
    EXPECT_THAT(rendering("{{ 'ab' * 5 }}!", {.max_output_bytes = 10}), is_refused("too long"));
    for (const std::string huge :
         {"'a' * 10**12", "'a'.center(10**12)", "'%2000000000s' % 1", "[]|tojson(indent=10**12)"}) {
        EXPECT_THAT(rendering("{{ " + huge + " }}"), is_refused("too long")) << huge;
    }
    for (const std::string huge : {"list * 10**12", "list|batch(10**12, 0)", "list|slice(10**12)"}) {
        EXPECT_THAT(rendering("{{ " + huge + " }}", {.max_allocated_bytes = 100'000}), is_refused("memory"))
            << huge;
    }
}

TEST(Limits, StopDeepRecursion) {
    const std::string macro = "{% macro m(n) %}{% if n %}{{ m(n - 1) }}{% endif %}{% endmacro %}";
    EXPECT_EQ(render(macro + "{{ m(200) }}done"), "done");
    EXPECT_THAT(rendering(macro + "{{ m(-1) }}"), is_refused("nests too deeply"));
    EXPECT_THAT(rendering("{% for i in list recursive %}{{ loop(list) }}{% endfor %}"),
                is_refused("too deeply"));
    EXPECT_THAT(rendering("{% set l = [] %}{% do l.append(l) %}{{ l|tojson }}"), is_refused("too deeply"));
}

TEST(Limits, StopDeepSyntax) {
    for (const std::string opener : {"(", "[", "f("}) {
        const std::string closer = opener == "[" ? "]" : ")";
        EXPECT_THAT(rendering("{{ " + times(5000, opener) + times(5000, closer) + " }}"),
                    is_refused("too deeply"));
    }
    for (const std::string link : {" not", "-", " 1 if 0 else"}) {
        EXPECT_THAT(rendering("{{ " + times(5000, link) + " 1 }}"), is_refused("too deeply")) << link;
    }
    EXPECT_THAT(rendering(times(5000, "{% if 1 %}")), is_refused("too deeply"));
    EXPECT_THAT(rendering("{{ 1" + times(5000, "|abs") + " }}"), is_refused("too deeply"));
    EXPECT_EQ(render("{{ 0" + times(5000, " + 1") + " }}"), "5000");
}

TEST(Limits, FreeADeepValueWithoutRecursion) {
    EXPECT_EQ(
        render(
            "{% set ns = namespace() %}{% for i in range(100000) %}{% set ns.l = [ns.l] %}{% endfor %}done"),
        "done");
}

TEST(Limits, AllowGrowingAValueInALoop) {
    // Copying either one each time would need over 50 MB.
    const std::string source =
        "{% set ns = namespace(s='', l=[]) %}{% for i in range(5000) %}{% set ns.s = ns.s ~ 'abc' + 'de' %}"
        "{% set ns.l = ns.l + [i] %}{% endfor %}{{ ns.s|length, ns.l|length }}";
    EXPECT_EQ(render(source, Dict(), {.max_allocated_bytes = 2'000'000}), "(25000, 5000)");
}

TEST(MutatedTemplates, RenderOrAreRefused) {
    const std::string seed = R"({% macro m(a, b=2) %}{{ a[1:] ~ b }}{{ caller() if caller }}{% endmacro %}
{%- set ns = namespace(s='', l=[]) %}{# note #}{% for k, v in d|dictsort if k recursive %}
{{ loop.index * 2 // 1 % 7, loop(v.items()) if v is mapping }}{% set ns.s = ns.s + k.strip('é') %}
{% do ns.l.append(ns) %}{% endfor %}{% call m(s) %}{{ '%3s {:>4}' % s.split()[-1] }}{% endcall %}
{% filter indent(2) %}{{ d|tojson(indent=1) }}{% raw %}{{{% endraw %}{% endfilter %}{{ '{0:^5}\x41'.format(s) }})";
    const Value variables = Value::from_json(R"({"s": "é b", "d": {"x": {"y": 1.5}, "é": [null]}})", 1);
    ASSERT_THAT(render(seed, variables), testing::HasSubstr("é b"));

    std::mt19937 random(1);
    const auto below = [&](size_t bound) { return random() % bound; };
    int refused = 0;
    constexpr int kRuns = 1500;
    for (int run = 0; run < kRuns; ++run) {
        std::string source = seed;
        source.replace(below(seed.size()), below(4), seed.substr(below(seed.size()), below(6)));
        try {
            const Text text = Template(source).render(variables, {.max_steps = 10'000});
            size_t done = 0;
            for (const TaggedRange& mark : text.tagged_ranges()) {
                ASSERT_TRUE(done <= mark.begin && mark.begin < mark.end && mark.end <= text.size()) << source;
                done = mark.end;
            }
        } catch (const Error& error) {
            ASSERT_THAT(error.what(), testing::StartsWith("template line ")) << source;
            ++refused;
        }
    }
    EXPECT_GT(refused, kRuns / 10);
    EXPECT_LT(refused, kRuns * 9 / 10);
}

}  // namespace
}  // namespace reprise::jinja
