#include "chat/tools/format.h"

#include <algorithm>
#include <set>
#include <utility>

#include "chat/tools/ids.h"
#include "chat/tools/known_formats.h"
#include "chat/tools/learn.h"
#include "chat/tools/pattern.h"
#include "chat/tools/text.h"

namespace reprise::tools {
namespace {

/// Adds the tags of a pattern, and the parts of tags that are tokens in some vocabularies.
void add_markers(std::string_view pattern, std::set<std::string>& markers) {
    constexpr std::string_view kBar = "｜";
    const std::vector<std::string_view> parts = lexemes(pattern);
    for (size_t index = 0; index < parts.size(); ++index) {
        const std::string_view part = parts[index];
        if (is_tag(part)) {
            markers.emplace(part);
        } else if (index > 0 && parts[index - 1] == "<" && is_alphanumeric(part.front())) {
            markers.insert("<" + std::string(part));  // As in `<function name=`.
        }
        if (const std::string_view rest = after(part, kBar); rest.contains(kBar))
            markers.insert(
                std::string(kBar).append(before(rest, kBar)).append(kBar));  // As in `<｜DSML｜invoke`.
    }
}

Syntax with_generic_calls(Syntax syntax) {
    syntax.calls = generic_calls();
    syntax.calls.close += leading_space(syntax.turn.end);
    syntax.calls.lead_in = syntax.turn.content_indent;
    if (!syntax.turn.content_opens.empty()) syntax.calls.lead_in = syntax.turn.content_opens.front();
    syntax.replay.lists_tools = false;
    syntax.replay.prints_calls = false;
    syntax.is_generic = true;
    return syntax;
}

}  // namespace

Format::Format(Syntax syntax) : syntax_(std::make_shared<const Syntax>(std::move(syntax))) {}

Format Format::of(const jinja::Template& chat_template, std::string_view source) {
    const Probe probe(chat_template);
    Syntax syntax = learn_turn(probe, source);
    if (std::optional<Syntax> learnt = learn_calls(probe, syntax)) {
        add_known_variants(*learnt);
        return Format(*std::move(learnt));
    }
    if (std::optional<CallSyntax> known = known_calls(source)) {
        syntax.calls = *std::move(known);
        syntax.replay.prints_calls = false;
        return Format(std::move(syntax));
    }
    return Format(with_generic_calls(std::move(syntax)));
}

Format Format::generic() {
    return Format(with_generic_calls({}));
}

bool Format::is_generic() const {
    return syntax_->is_generic;
}

std::vector<std::string> Format::markers() const {
    const TurnSyntax& turn = syntax_->turn;
    const CallSyntax& calls = syntax_->calls;
    const ArgumentSyntax& arguments = calls.arguments;
    std::set<std::string> markers;
    for (const Enclosure& enclosure : {turn.reasoning, arguments.string, arguments.non_string}) {
        add_markers(enclosure.open, markers);
        add_markers(enclosure.close, markers);
    }
    for (const auto* patterns : {&turn.content_opens, &calls.opens, &calls.heads, &calls.tails}) {
        for (const std::string& pattern : *patterns) add_markers(pattern, markers);
    }
    for (const std::string& pattern :
         {turn.content_close, calls.separator.value_or(""), calls.close, arguments.quote})
        add_markers(pattern, markers);
    return {markers.begin(), markers.end()};
}

const Replay& Format::replay() const {
    return syntax_->replay;
}

std::string Format::new_id(std::string_view name, size_t index) const {
    return syntax_->ids == IdForm::name_and_index ? indexed_id(name, std::to_string(index))
                                                  : random_id(syntax_->ids);
}

bool Format::marks_content() const {
    return !syntax_->turn.content_opens.empty();
}

std::optional<std::pair<std::string, std::string>> Format::preamble_markers() const {
    for (const std::string& open : syntax_->turn.content_opens) {
        if (open.contains("commentary")) return std::pair(open, syntax_->turn.content_close);
    }
    return std::nullopt;
}

bool Format::has_indexed_ids() const {
    return syntax_->ids == IdForm::name_and_index;
}

std::string Format::replayed_id(std::string_view id) const {
    return has_form(id, syntax_->ids) ? std::string(id) : shortened_id(id);
}

}  // namespace reprise::tools
