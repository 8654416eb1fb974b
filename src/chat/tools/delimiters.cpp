#include "chat/tools/delimiters.h"

#include <algorithm>
#include <functional>
#include <span>

#include "chat/tools/argument_reader.h"
#include "chat/tools/pattern.h"
#include "chat/tools/text.h"
#include "chat/tools/unwrapped.h"

namespace reprise::tools {
namespace {

void add_calls(std::vector<Delimiter>& delimiters, const CallSyntax& syntax, const std::string& open,
               char name_slot) {
    for (std::string head : syntax.heads) {
        std::ranges::replace(head, kName, name_slot);
        for (const std::string& beginning : ArgumentReader::beginnings(syntax))
            delimiters.push_back({Delimiter::Target::call, (open + head + kLookAhead).append(beginning)});
    }
}

/// If no markup sets a call apart, only a known tool name distinguishes it from an answer that is JSON.
char name_slot_after(std::string_view open) {
    return open.contains('<') || !tags(open).empty() ? kName : kKnownName;
}

std::vector<Delimiter> delimiters_after_arguments(const CallSyntax& syntax,
                                                  std::span<const Unwrapped> unwrapped) {
    std::vector<Delimiter> delimiters;
    for (const std::string& tail : syntax.tails) {
        if (syntax.separator) add_calls(delimiters, syntax, tail + *syntax.separator, kName);
    }
    for (const std::string& tail : syntax.tails)
        delimiters.push_back({Delimiter::Target::between, tail + syntax.close});
    for (const Unwrapped& form : unwrapped)
        delimiters.push_back({Delimiter::Target::between, syntax.tails.front() + form.close});
    return delimiters;
}

/// The forms that count in this turn. No grammar applies to one without markup, so a strict tool rules it
/// out.
std::vector<Unwrapped> accepted_forms(const CallSyntax& syntax, const TurnOptions& turn_options) {
    if (turn_options.answer_schema) return {};
    std::vector<Unwrapped> forms = unwrapped_forms(syntax);
    if (std::ranges::any_of(turn_options.tools, &Tool::is_strict))
        std::erase_if(forms, std::not_fn(&Unwrapped::has_markup));
    return forms;
}

}  // namespace

Delimiters::Delimiters(const Syntax& syntax, const TurnOptions& turn_options) {
    const TurnSyntax& turn = syntax.turn;
    if (turn.has_reasoning()) {
        between.push_back({Delimiter::Target::reasoning, turn.reasoning.open});
        in_reasoning.push_back({Delimiter::Target::between, turn.reasoning.close});
    }
    if (turn_options.allows_calls()) expect_calls(syntax, turn_options);
    for (const std::string& open : turn.content_opens) between.push_back({Delimiter::Target::content, open});

    if (!turn.content_close.empty()) {
        // Text such as `>>>` closes content only if another part follows it.
        if (tags(turn.content_close).empty()) {
            for (const Delimiter& next : between)
                in_content.push_back({next.to, turn.content_close + next.pattern});
        } else {
            in_content.push_back({Delimiter::Target::between, turn.content_close});
        }
    }
    // A model that skips reasoning may write the closing marker without the opening one.
    if (turn.has_reasoning()) between.push_back({Delimiter::Target::between, turn.reasoning.close});
}

void Delimiters::expect_calls(const Syntax& syntax, const TurnOptions& turn_options) {
    for (const std::string& open : syntax.calls.opens) {
        add_calls(between, syntax.calls, open, name_slot_after(open));
        if (open.empty()) continue;
        add_calls(in_content, syntax.calls, open, name_slot_after(open));
        add_calls(in_reasoning, syntax.calls, open, kKnownName);
    }
    const std::vector<Unwrapped> unwrapped = accepted_forms(syntax.calls, turn_options);
    for (const Unwrapped& form : unwrapped) {
        add_calls(between, syntax.calls, form.open, kKnownName);
        if (!form.has_markup) continue;
        add_calls(in_content, syntax.calls, form.open, kKnownName);
        add_calls(in_reasoning, syntax.calls, form.open, kKnownName);
    }
    after_arguments = delimiters_after_arguments(syntax.calls, unwrapped);

    for (const Tool& tool : turn_options.tools) {
        if (!tool.name.empty()) names.push_back(tool.name);
    }
    std::ranges::sort(names, std::greater(), [](const std::string& name) { return name.size(); });
}

}  // namespace reprise::tools
