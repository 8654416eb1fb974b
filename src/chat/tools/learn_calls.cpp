#include <algorithm>
#include <ranges>

#include "chat/tools/ids.h"
#include "chat/tools/known_formats.h"
#include "chat/tools/learn.h"
#include "chat/tools/pattern.h"
#include "chat/tools/text.h"
#include "chat/tools/turn_reader.h"

namespace reprise::tools {
namespace {

constexpr std::string_view kLongId = "call_qz_of_more_than_nine";

/// The rendered text of two calls, or of one, without their arguments.
struct Outline {
    std::string front;
    std::optional<std::string> middle;
    std::string back;
};

/// If the heads of two calls differ by a digit, the template numbers its calls, and the digit becomes a slot.
void mark_index(std::string& first, std::string& second) {
    const auto [one, two] = std::ranges::mismatch(std::views::reverse(first), std::views::reverse(second));
    if (one != first.rend() && two != second.rend() && is_digit(*one) && is_digit(*two)) *one = *two = kIndex;
}

/// The prefix of `back` that belongs to each call, because it contains a slot.
std::string_view tail_of(std::string_view back) {
    const size_t end = back.find_last_of(kSlots) + 1;
    return back.substr(0, end > 0 && back.substr(end).starts_with('"') ? end + 1 : end);
}

/// Infers the call syntax for one way of passing calls to the template.
class CallLearner {
public:
    CallLearner(const Probe& probe, Syntax syntax) : probe_(probe), syntax_(std::move(syntax)) {}

    std::optional<Syntax> run() && {
        const std::optional<Outline> outline = learn_outline();
        if (!outline || !divide(*outline)) return std::nullopt;

        const std::string rich = render({.calls = {call(0, sample::kRichArguments)}});
        learn_spellings(rich, syntax_.calls.arguments);
        learn_no_arguments();
        learn_lead_in();
        learn_gap();
        learn_ids();
        if (!reads_back(rich)) return std::nullopt;
        return std::move(syntax_);
    }

private:
    [[nodiscard]] ToolCall call(size_t index, std::string_view arguments = sample::kPlainArguments) const {
        const std::string name(index == 0 ? sample::kFirstName : sample::kSecondName);
        const std::string number = std::to_string(index);
        return {.id = syntax_.ids == IdForm::name_and_index ? indexed_id(name, number) : "qzcallid" + number,
                .name = name,
                .arguments = std::string(arguments)};
    }

    [[nodiscard]] std::string render(const SampleTurn& turn) const {
        return probe_.render(turn, syntax_.replay, syntax_.turn.header).value_or("");
    }

    [[nodiscard]] std::string render_pattern(const SampleTurn& turn) const {
        std::string text = render(turn);
        for (const ToolCall& each : turn.calls) {
            text = replaced(text, each.name, {&kName, 1});
            text = replaced(text, each.id, {&kId, 1});
        }
        return text;
    }

    std::optional<Outline> learn_outline() {
        std::string text = render_pattern({.calls = {call(0), call(1)}});
        if (text.empty()) text = render_pattern({.calls = {call(0)}});
        const std::optional<FoundArguments> first = find_arguments(text);
        if (!first) return std::nullopt;
        syntax_.calls.arguments = first->syntax;

        Outline outline{.front = text.substr(0, first->begin), .back = text.substr(first->end)};
        if (const std::optional<FoundArguments> second = find_arguments(outline.back)) {
            outline.middle = outline.back.substr(0, second->begin);
            outline.back.erase(0, second->end);
            mark_index(outline.front, *outline.middle);
        }
        outline.back = before_end_of_turn(outline.back);
        return outline;
    }

    /// Removes the token that ends generation, and everything after it.
    [[nodiscard]] std::string before_end_of_turn(std::string_view text) const {
        const std::string_view end = trim(syntax_.turn.end);
        if (!end.empty()) text = before(text, end);
        for (const std::string_view tag : tags(end)) text = before(text, tag);
        for (const std::string_view tag : kEndsOfCalls) text = before(text, tag);
        return std::string(text);
    }

    bool divide(const Outline& outline) {
        if (!outline.front.contains(kName)) return false;
        const size_t slot = outline.front.find_first_of(kSlots);
        const std::string head = outline.front.substr(slot);
        std::string_view open = std::string_view(outline.front).substr(0, slot);
        if (const std::string_view close = trim(syntax_.turn.reasoning.close); open.contains(close))
            open = after(open, close);
        const std::string_view tail = tail_of(outline.back);

        CallSyntax& calls = syntax_.calls;
        calls.opens = {std::string(trim_front(open))};
        calls.heads = {head};
        calls.tails = {std::string(tail)};
        calls.close = outline.back.substr(tail.size());
        if (outline.middle && outline.middle->starts_with(tail) &&
            outline.middle->substr(tail.size()).ends_with(head))
            calls.separator =
                outline.middle->substr(tail.size(), outline.middle->size() - tail.size() - head.size());
        syntax_.replay.several_calls = outline.middle.has_value();
        return calls.arguments.style != ArgumentSyntax::Style::tagged || !is_blank(outline.back);
    }

    void learn_no_arguments() {
        CallSyntax& calls = syntax_.calls;
        if (calls.arguments.style != ArgumentSyntax::Style::tagged) return;
        const std::string text = render_pattern({.calls = {call(0, "{}")}});
        const std::string_view space = leading_space(after(text, calls.heads.front()));
        calls.arguments.no_arguments = without_back(space, leading_space(calls.close));
    }

    /// The text before the calls in a turn that is followed by results, which is how the next prompt will
    /// render it.
    [[nodiscard]] std::optional<std::string> before_calls(std::string_view content) const {
        SampleTurn turn{.content = std::string(content), .calls = {call(0)}, .has_results = true};
        std::string text = render_pattern(turn);
        if (text.empty()) {
            turn.has_results = false;
            text = render_pattern(turn);
        }
        if (!text.contains(kName)) return std::nullopt;
        const std::string_view open = before(syntax_.calls.opens.front(), "\n");
        const size_t start = text.rfind(open, text.find_first_of(kSlots));
        return start == std::string::npos ? std::nullopt : std::optional(text.substr(0, start));
    }

    void learn_lead_in() { syntax_.calls.lead_in = before_calls("").value_or(""); }

    void learn_gap() {
        const std::string text = before_calls(sample::kContent).value_or("");
        const std::string_view gap = after(text, sample::kContent);
        TurnSyntax& turn = syntax_.turn;
        if (is_blank(gap)) {
            syntax_.calls.gap = gap;
        } else if (!turn.content_opens.empty() && turn.content_close.empty()) {
            turn.content_close = trim(gap);
        }
    }

    void learn_ids() {
        if (syntax_.ids != IdForm::any) return;
        if ((syntax_.calls.opens.front() + syntax_.calls.heads.front())
                .contains(indexed_id({&kName, 1}, ""))) {
            syntax_.ids = IdForm::name_and_index;
            return;
        }
        SampleTurn turn{.calls = {call(0)}, .has_results = true};
        if (!render_pattern(turn).contains(kName)) return;
        turn.calls.front().id = kLongId;
        const std::string text = render_pattern(turn);
        if (text.empty() || text.contains(kLongId.substr(kLongId.size() - 9)))
            syntax_.ids = IdForm::nine_letters;
    }

    /// Whether the parser recovers kRichArguments from the template's rendering of them.
    [[nodiscard]] bool reads_back(std::string_view text) const {
        const ToolCall wanted = call(0, sample::kRichArguments);
        const TurnOptions turn_options{.tools = {{.name = wanted.name}}};
        const Delimiters delimiters(syntax_, turn_options);
        TurnReader reader(syntax_, turn_options, delimiters, {});
        for (const char byte : text) reader.push(byte);
        reader.finish();

        const std::vector<Delta> deltas = reader.take();
        if (deltas.size() < 2 || deltas[0].kind != Delta::Kind::call || deltas[0].text != wanted.name)
            return false;
        // The same bytes, whatever the order of keys and the white space.
        const auto sorted = [](std::string json) {
            std::erase_if(json, is_space);
            std::ranges::sort(json);
            return json;
        };
        return sorted(deltas[1].text) == sorted(wanted.arguments);
    }

    const Probe& probe_;
    Syntax syntax_;
};

}  // namespace

std::optional<Syntax> learn_calls(const Probe& probe, const Syntax& syntax) {
    Syntax candidate = syntax;
    // Some templates print the name only as a part of the id.
    for (const IdForm ids : {IdForm::any, IdForm::name_and_index}) {
        for (const bool arguments_as_text : {false, true}) {
            for (const bool content_as_null : {false, true}) {
                candidate.ids = ids;
                candidate.replay.arguments_as_text = arguments_as_text;
                candidate.replay.content_as_null = content_as_null;
                if (std::optional<Syntax> learnt = CallLearner(probe, candidate).run()) return learnt;
            }
        }
    }
    return std::nullopt;
}

}  // namespace reprise::tools
