// Whatever a model writes is read alike however it is cut, and as valid UTF-8.
#include <cassert>
#include <vector>

#include "base/utf8.h"
#include "chat/jinja/template.h"
#include "chat/tools/families.h"
#include "chat/tools/parser.h"
#include "chat/tools/syntax.h"
#include "chat/tools/text.h"
#include "fuzzer.h"

namespace reprise::fuzz {
namespace {

using tools::Delta;

struct Dialect {
    tools::Format format;
    std::vector<std::string> lexemes;  ///< Of a turn with reasoning and calls.
};

std::vector<Dialect> learn_dialects() {
    const std::vector<tools::ToolCall> made(
        2, {.id = "call00001", .name = "f", .arguments = R"({"a": "x\n", "b": [1.5, {"c": null}]})"});
    std::vector<Dialect> dialects;
    for (const auto& [name, source] : tools::own_families()) {
        const tools::Format format = tools::Format::of(jinja::Template(source), source);
        const auto& [open, close] = format.syntax().turn.reasoning;
        std::string turn = open;
        turn.append("hm").append(close).append(format.calls_text(made, /*follows_content=*/false));
        Dialect& dialect = dialects.emplace_back(format);
        for (const std::string_view lexeme : tools::lexemes(turn)) dialect.lexemes.emplace_back(lexeme);
    }
    return dialects;
}

/// Most bytes stand for themselves. The others copy the next lexemes of a sound turn, or skip one.
std::string spell(const Dialect& dialect, std::string_view input) {
    std::string text;
    size_t next = 0;
    for (const char byte : input) {
        const auto code = static_cast<uint8_t>(byte);
        if (code < 0xD0) text += byte;
        if (code == 0xD0) ++next;
        for (int copies = code - 0xD0; copies > 0; --copies)
            text += dialect.lexemes[next++ % dialect.lexemes.size()];
    }
    return text;
}

std::vector<Delta> read(tools::Parser parser, std::string_view text, size_t step) {
    std::vector<Delta> joined;
    const auto add = [&](const std::vector<Delta>& deltas) {
        for (const Delta& delta : deltas) {
            assert(!delta.text.empty() && utf8::is_valid(delta.text));
            if (joined.empty() || joined.back().kind != delta.kind || delta.kind == Delta::Kind::call) {
                joined.push_back(delta);
            } else {
                joined.back().text += delta.text;
            }
        }
    };
    for (size_t at = 0; at < text.size(); at += step) add(parser.feed(text.substr(at, step)));
    add(parser.finish());
    return joined;
}

}  // namespace

void run(std::string_view input) {
    static const std::vector<Dialect> dialects = learn_dialects();
    if (input.size() < 2) return;
    const Dialect& dialect = dialects[static_cast<uint8_t>(input[0]) % dialects.size()];
    const tools::TurnOptions turn_options{
        .tools = {{.name = "f", .parameters = R"({"properties": {"a": {"type": "string"}, "b": {}}})"}},
        .extracts_reasoning = input[1] % 2 == 0};
    const std::string text = spell(dialect, input.substr(2));
    const std::vector<Delta> whole = read({dialect.format, turn_options}, text, text.size());
    assert(whole == read({dialect.format, turn_options}, text, 1));
}

}  // namespace reprise::fuzz
