#include "chat/tools/unwrapped.h"

#include "chat/tools/pattern.h"
#include "chat/tools/text.h"

namespace reprise::tools {

std::vector<Unwrapped> unwrapped_forms(const CallSyntax& syntax) {
    const std::string_view tag = first_lexeme(syntax.opens.front());
    if (!is_tag(tag)) return {};
    const std::string open(trim_front(after(syntax.opens.front(), tag)));
    std::string_view close = trim_back(syntax.close);
    if (const std::vector<std::string_view> parts = lexemes(close); !parts.empty() && is_tag(parts.back()))
        close = trim_back(close.substr(0, close.size() - parts.back().size()));

    const bool has_markup = open.starts_with('<') && syntax.heads.front().starts_with(kName);
    std::vector<Unwrapped> forms;
    // Qwen2.5-Coder puts its JSON in a code block, or in the tags that list the tools.
    if (open.starts_with('{')) {
        forms.push_back({.open = "```json\n" + open, .close = std::string(close) + "\n```"});
        forms.push_back({.open = "<tools>\n" + open, .close = std::string(close) + "\n</tools>"});
    }
    forms.push_back({.open = open, .close = std::string(close), .has_markup = has_markup});
    return forms;
}

}  // namespace reprise::tools
