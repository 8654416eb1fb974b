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
#include "chat/tools/unwrapped.h"

namespace reprise::tools {
namespace {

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

/// The trigger words of a lazy grammar. Each is the start of a tool call.
std::vector<std::string> triggers_of(const Syntax& syntax, std::span<const Tool> tools) {
    std::set<std::string> words;
    for (const std::string& open : syntax.calls.opens) {
        const std::string_view marker = marker_of(open, syntax.turn);
        if (!marker.empty() || !syntax.calls.heads.front().starts_with(kName)) {
            words.emplace(without_last_sign(marker.empty() ? open : marker));
            continue;
        }
        for (const std::string& head : syntax.calls.heads) {
            const std::string end = after_name(head, syntax.calls.arguments);
            for (const Tool& tool : tools) words.insert((open + tool.name).append(end));
        }
    }
    return {words.begin(), words.end()};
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

        std::vector<std::string> words = triggers_of(syntax_, turn_options_.tools);
        const std::vector<Unwrapped> forms = unwrapped_forms(syntax_.calls);
        const auto form = std::ranges::find_if(forms, &Unwrapped::has_markup);
        const std::string root = form == forms.end() ? calls() : maybe_unwrapped_calls(*form, words);
        return {.grammar = finish(root), .lazy = true, .trigger_words = std::move(words)};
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

    std::map<char, std::string> call_slots() {
        const bool has_nine = syntax_.ids == IdForm::nine_letters;
        return {{kIndex, "[0-9]{1,4}"},
                {kId, builder_.add_rule("id", has_nine ? "[a-zA-Z0-9]{9}" : "[a-zA-Z0-9_-]{1,40}")}};
    }

    /// The rule for a call of any tool, from its head to its tail.
    std::string one_call(std::map<char, std::string>& slots) {
        const CallSyntax& syntax = syntax_.calls;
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
        return builder_.add_rule("call", either(ways));
    }

    /// GBNF from the opening marker of the first call to the end of the turn.
    std::string calls() {
        const CallSyntax& syntax = syntax_.calls;
        std::map<char, std::string> slots = call_slots();
        const std::string call = one_call(slots);
        const std::string more = turn_options_.parallel && syntax.separator
                                     ? fmt::format("({} {})*", spelled(*syntax.separator, slots), call)
                                     : "";
        return builder_.add_rule(
            "calls", fmt::format("{} {} {} {} {}", one_of(syntax.opens, slots), call, more,
                                 literal(trim_back(syntax.close)), maybe(trailing_space(syntax.close))));
    }

    /// The same for calls that may lack their outermost tag. Prose may have the rest of their markup too, so
    /// the trigger words that this adds name a tool, and the text is free again unless arguments follow.
    std::string maybe_unwrapped_calls(const Unwrapped& form, std::vector<std::string>& words) {
        const CallSyntax& syntax = syntax_.calls;
        const std::string& head = syntax.heads.front();
        const std::string end = head.substr(1, head.find_first_of(kSlots, 1) - 1)
                                    .append(leading_space(syntax.arguments.string.open));
        std::vector<std::string> names;
        for (const Tool& tool : turn_options_.tools) {
            words.push_back((form.open + tool.name).append(end));
            names.push_back(literal(tool.name));
        }
        std::map<char, std::string> slots = call_slots();
        const std::string call = builder_.add_rule(
            "whole-call",
            fmt::format("{} {} {} {} {} {}", maybe(without_back(syntax.opens.front(), form.open)),
                        literal(form.open), one_call(slots), literal(form.close),
                        maybe(trim_back(without_front(syntax.close, form.close))), kSomeSpace));
        return fmt::format("{}{} | {} {} {} ([^<{{0-9] .*)?", call,
                           turn_options_.parallel && syntax.separator ? "+" : "", literal(form.open),
                           either(names), literal(end));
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

        const bool may_begin = opening_.place == Place::start && turn_options_.allows_reasoning;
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
