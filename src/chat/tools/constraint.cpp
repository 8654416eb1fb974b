#include "chat/tools/constraint.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "base/error.h"
#include "chat/json_schema/schema.h"
#include "chat/tools/argument_rules.h"
#include "chat/tools/call.h"
#include "chat/tools/gbnf.h"
#include "chat/tools/pattern.h"
#include "chat/tools/reasoning.h"
#include "chat/tools/syntax.h"
#include "chat/tools/text.h"

namespace reprise::tools {
namespace {

/// The trigger words of a lazy grammar. Each is the start of a tool call.
struct CallTriggers {
    std::vector<std::string> words;

    /// Whether a single marker triggers all calls, rather than one word for each tool.
    [[nodiscard]] bool is_one_marker() const { return words.size() == 1 && !names_tools; }
    bool names_tools = false;
};

bool starts_other_part(std::string_view word, const TurnSyntax& turn) {
    const auto starts_with_it = [&](std::string_view open) { return trim_front(open).starts_with(word); };
    return starts_with_it(turn.reasoning.open) || starts_with_it(turn.end) ||
           std::ranges::any_of(turn.content_opens, starts_with_it);
}

/// The shortest prefix of `open` that can only start a call, or nothing if only a tool's name can show that.
std::string_view marker_of(std::string_view open, const TurnSyntax& turn) {
    if (const std::string_view tag = first_lexeme(open); is_tag(tag) && !starts_other_part(tag, turn))
        return tag;
    const bool is_markup = open.contains('<') || open.contains("```");
    return is_markup && !starts_other_part(open, turn) ? open : "";
}

/// If a marker is not a single token, its last character may share a token with what follows, as in `>{"`.
/// The grammar must already apply by then, or it would start with text that it cannot match.
std::string_view without_last_sign(std::string_view marker) {
    return marker.substr(0, marker.find_last_not_of(R"(>]"=.)") + 1);
}

/// The text that follows the name in a call's head. Including it keeps a name from matching the start of a
/// longer word.
std::string after_name(std::string_view head, const ArgumentSyntax& arguments) {
    const std::string rest =
        std::string(head.substr(1, head.find_first_of(kSlots, 1) - 1)) +
        (arguments.style == ArgumentSyntax::Style::tagged ? "" : arguments.brackets.open);
    return std::string(leading_space(rest)).append(first_lexeme(rest));
}

CallTriggers triggers_of(const Syntax& syntax, std::span<const Tool> tools) {
    std::set<std::string> words;
    bool names_tools = false;
    for (const std::string& open : syntax.calls.opens) {
        const std::string_view marker = marker_of(open, syntax.turn);
        if (!marker.empty() || !syntax.calls.heads.front().starts_with(kName)) {
            words.emplace(without_last_sign(marker.empty() ? open : marker));
            continue;
        }
        names_tools = true;
        for (const std::string& head : syntax.calls.heads) {
            const std::string end = after_name(head, syntax.calls.arguments);
            for (const Tool& tool : tools) words.insert((open + tool.name).append(end));
        }
    }
    return {.words = {words.begin(), words.end()}, .names_tools = names_tools};
}

using json_schema::literal;
using json_schema::Strictness;
using Place = Opening::Place;

/// The white space between parts of a turn, where the template's own choice is unknown.
constexpr std::string_view kSomeSpace = R"([ \n]{0,4})";

constexpr size_t kMaxRelaxedInAll = 1024;

/// Runs `make`, and puts `subject` before the message of its Error.
std::string about(std::string_view subject, auto make) try { return make(); } catch (const Error& mistake) {
    throw Error(mistake.kind(), fmt::format("{} {}", subject, mistake.what()));
}

class GrammarWriter {
public:
    GrammarWriter(const Syntax& syntax, const TurnOptions& turn_options)
        : syntax_(syntax),
          turn_(syntax.turn),
          turn_options_(turn_options),
          opening_(read_opening(turn_, turn_options.opening)),
          is_required_(turn_options.allows_calls() && turn_options.choice == ToolChoice::required),
          spelling_(is_required_ ? Spelling::exact : Spelling::any) {}

    ToolGrammar run() && {
        ToolGrammar constraint = write();
        constraint.relaxed = std::move(relaxed_);
        return constraint;
    }

private:
    ToolGrammar write() {
        if (is_required_ || turn_options_.answer_schema) return {.grammar = finish(whole_turn())};
        if (!turn_options_.allows_calls()) return {};
        if (syntax_.calls.opens.front().empty()) return {.grammar = finish(unmarked_calls())};

        CallTriggers triggers = triggers_of(syntax_, turn_options_.tools);
        std::string root = calls();
        if (triggers.is_one_marker()) root = outside_reasoning(root, triggers.words);
        return {.grammar = finish(root), .lazy = true, .trigger_words = std::move(triggers.words)};
    }

    void note_relaxed(const json_schema::Schema& schema, std::string_view tool) {
        for (RelaxedKeyword& relaxation : builder_.relaxed(schema)) {
            if (relaxed_.size() == kMaxRelaxedInAll) return;
            relaxation.tool = tool;
            relaxed_.push_back(std::move(relaxation));
        }
    }

    [[nodiscard]] std::string finish(std::string_view root) const {
        return about(turn_options_.allows_calls() ? "`tools`" : "`response_format`",
                     [&] { return builder_.finish(root); });
    }

    /// GBNF for the allowed spellings of a pattern.
    [[nodiscard]] std::string one_of(std::span<const std::string> patterns,
                                     const std::map<char, std::string>& slots) const {
        std::vector<std::string> sequences;
        for (const std::string& pattern : spelling_ == Spelling::exact ? patterns.first(1) : patterns)
            sequences.push_back(spelled(pattern, slots));
        return either(sequences);
    }

    /// The name is factored out where possible, because llama.cpp's grammar matcher follows each alternative
    /// separately.
    [[nodiscard]] std::string head(const std::map<char, std::string>& slots) const {
        std::vector<std::string> heads = syntax_.calls.heads;
        const char first = heads.front().front();
        for (std::string& each : heads) each.erase(0, 1);
        return slots.at(first) + " " + one_of(heads, slots);
    }

    /// GBNF from the opening marker of the first call to the end of the turn.
    std::string calls() {
        const CallSyntax& syntax = syntax_.calls;
        std::map<char, std::string> slots{{kIndex, "[0-9]{1,4}"}};
        slots[kId] = builder_.add_rule(
            "id", syntax_.ids == IdForm::nine_letters ? "[a-zA-Z0-9]{9}" : "[a-zA-Z0-9_-]{1,40}");

        std::vector<std::string> ways;
        for (const Tool& tool : turn_options_.tools) {
            slots[kName] = literal(tool.name);
            const std::string arguments = about(fmt::format("the schema of the tool `{}`", tool.name), [&] {
                const json_schema::Schema schema(is_blank(tool.parameters) ? "{}" : tool.parameters,
                                                 tool.is_strict ? Strictness::strict : Strictness::lenient);
                std::string rules = add_argument_rules(builder_, syntax.arguments, schema, spelling_);
                note_relaxed(schema, tool.name);
                return rules;
            });
            ways.push_back(fmt::format("{} {} {}", head(slots), arguments, one_of(syntax.tails, slots)));
        }
        const std::string call = builder_.add_rule("call", either(ways));
        const std::string more = turn_options_.parallel && syntax.separator
                                     ? fmt::format("({} {})*", spelled(*syntax.separator, slots), call)
                                     : "";
        return builder_.add_rule(
            "calls", fmt::format("{} {} {} {} {}", one_of(syntax.opens, slots), call, more,
                                 literal(trim_back(syntax.close)), maybe(trailing_space(syntax.close))));
    }

    /// A call's marker inside reasoning must not start a call. So the grammar has to apply from the start of
    /// the reasoning, where it lets the marker pass. It cannot become lazy again, so it also covers the
    /// content.
    std::string outside_reasoning(const std::string& calls, std::vector<std::string>& words) {
        if (!turn_.has_reasoning() || (opening_.place != Place::start && opening_.place != Place::reasoning))
            return calls;
        const std::string marker = words.front();
        const std::string_view open = trim(turn_.reasoning.open);
        const std::string_view close = trim(turn_.reasoning.close);
        const std::string rest = fmt::format("{} {}?", builder_.text_without(marker), calls);
        if (opening_.place == Place::reasoning) {
            words = {std::string(close)};
            return literal(close) + " " + rest;
        }
        words.emplace_back(open);
        return fmt::format("{} | {} ({} | {} {})", calls, literal(open), builder_.text_without(close),
                           builder_.text_through(close), rest);
    }

    /// If a call starts directly with its name, no word can trigger a lazy grammar. In such formats it is the
    /// content that has a marker.
    std::string unmarked_calls() {
        if (opening_.place == Place::content || turn_.content_opens.empty()) return ".*";
        return fmt::format("{} | {} .*", calls(), one_of(turn_.content_opens, {}));
    }

    std::string whole_turn() {
        std::vector<std::string> at_once;
        std::vector<std::string> after_reasoning;
        if (turn_options_.allows_calls()) {
            const std::string rule = calls();
            at_once.push_back(literal(lead_in()) + " " + rule);
            after_reasoning.push_back(rule);
        }
        if (!is_required_ && turn_options_.answer_schema) {
            const std::string rule = answer(*turn_options_.answer_schema);
            const std::string space(content_open().empty() ? indent() : leading_space(content_open()));
            at_once.push_back(literal(space) + " " + rule);
            after_reasoning.push_back(rule);
        }

        const bool may_begin = opening_.place == Place::start && turn_options_.invites_reasoning;
        if (opening_.place != Place::reasoning && !(may_begin && turn_.has_reasoning()))
            return either(at_once);
        std::string reasoned = fmt::format("{} {} {}", builder_.text_through(trim(turn_.reasoning.close)),
                                           kSomeSpace, either(after_reasoning));
        if (opening_.place == Place::reasoning) return reasoned;
        const std::string_view open = without_front(trim_back(turn_.reasoning.open), opening_.space);
        return fmt::format("{} | {} {}", either(at_once), literal(open), reasoned);
    }

    /// What the template writes between the end of the prompt and calls that follow directly.
    [[nodiscard]] std::string lead_in() const {
        if (turn_options_.opening.empty()) return {};  // The turn goes on without a header.
        const CallSyntax& calls = syntax_.calls;
        std::string_view text = calls.lead_in;
        if (opening_.place == Place::content) {
            if (!turn_.content_close.empty()) return turn_.content_close + std::string(trailing_space(text));
            text = calls.gap;
        } else if (opening_.place == Place::after_reasoning) {
            const std::string_view close = trim(turn_.reasoning.close);
            if (!text.contains(close)) return indent();
            text = after(text, close);
        }
        return std::string(without_front(text, opening_.space));
    }

    /// The white space that the template would write before the text, unless the prompt already ends in white
    /// space.
    [[nodiscard]] std::string indent() const { return opening_.space.empty() ? opening_.indent : ""; }

    [[nodiscard]] std::string_view content_open() const {
        if (opening_.place == Place::content || turn_.content_opens.empty()) return {};
        return turn_.content_opens.front();
    }

    std::string answer(std::string_view schema_text) {
        std::string value = about("`response_format`", [&] {
            const json_schema::Schema schema(
                schema_text, turn_options_.is_answer_strict ? Strictness::strict : Strictness::normal);
            std::string rule =
                builder_.rule_for(schema, schema.is_blank() ? json_schema::Types{json_schema::Type::object}
                                                            : json_schema::Types::all());
            note_relaxed(schema, "");
            return rule;
        });
        if (content_open().empty()) return value;
        const bool may_close =
            !turn_.content_close.contains(turn_.header) && !tags(turn_.content_close).empty();
        return fmt::format("{} {} {}", literal(trim_front(content_open())), value,
                           maybe(may_close ? turn_.content_close : ""));
    }

    const Syntax& syntax_;
    const TurnSyntax& turn_;
    const TurnOptions& turn_options_;
    Opening opening_;
    bool is_required_;
    Spelling spelling_;
    json_schema::Builder builder_;
    std::vector<RelaxedKeyword> relaxed_;
};

}  // namespace

ToolGrammar constrain(const Format& format, const TurnOptions& turn_options) {
    return GrammarWriter(format.syntax(), turn_options).run();
}

}  // namespace reprise::tools
