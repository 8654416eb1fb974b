#include "chat/tools/gbnf.h"

#include "chat/json_schema/schema.h"
#include "chat/tools/pattern.h"

namespace reprise::tools {

std::string either(std::span<const std::string> sequences) {
    std::string item = "(";
    for (const std::string& sequence : sequences) item.append(item.size() > 1 ? " | " : "").append(sequence);
    return item + ")";
}

std::string maybe(std::string_view text) {
    return json_schema::literal(text) + (text.empty() ? "" : "?");
}

std::string spelled(std::string_view pattern, const std::map<char, std::string>& slots) {
    std::string sequence;
    for (size_t slot = 0; (slot = pattern.find_first_of(kSlots)) != std::string_view::npos;) {
        if (slot > 0) sequence += json_schema::literal(pattern.substr(0, slot)) + " ";
        sequence += slots.at(pattern[slot]) + " ";
        pattern.remove_prefix(slot + 1);
    }
    return sequence + json_schema::literal(pattern);
}

}  // namespace reprise::tools
