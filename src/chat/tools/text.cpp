#include "chat/tools/text.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdint>
#include <ranges>

namespace reprise::tools {
namespace {

/// The length of the tag that `text` starts with, or 0.
size_t tag_size(std::string_view text) {
    const bool is_angled = text.starts_with('<');
    if (!is_angled && !text.starts_with('[')) return 0;
    const auto may_be_inside = [&](char byte) {
        if (is_angled) return static_cast<uint8_t>(byte) > ' ' && byte != '<' && byte != '>';
        return (byte >= 'A' && byte <= 'Z') || byte == '_' || byte == '/';
    };
    size_t end = 1;
    while (end < text.size() && may_be_inside(text[end])) ++end;
    return end > 1 && text.substr(end).starts_with(is_angled ? '>' : ']') ? end + 1 : 0;
}

size_t lexeme_size(std::string_view text) {
    if (const size_t size = tag_size(text); size > 0) return size;
    const auto is_in_word = [](char byte) {
        return is_alphanumeric(byte) || byte == '_' || static_cast<uint8_t>(byte) >= 0x80;
    };
    return std::max<size_t>(std::ranges::find_if_not(text, is_in_word) - text.begin(), 1);
}

}  // namespace

std::string_view trim_front(std::string_view text) {
    return text.substr(leading_space(text).size());
}

std::string_view trim_back(std::string_view text) {
    return text.substr(0, text.find_last_not_of(kSpace) + 1);
}

std::string_view trim(std::string_view text) {
    return trim_front(trim_back(text));
}

std::string_view leading_space(std::string_view text) {
    return text.substr(0, text.find_first_not_of(kSpace));
}

std::string_view trailing_space(std::string_view text) {
    return text.substr(trim_back(text).size());
}

bool is_blank(std::string_view text) {
    return trim_front(text).empty();
}

std::string_view before(std::string_view text, std::string_view marker) {
    return text.substr(0, text.find(marker));
}

std::string_view after(std::string_view text, std::string_view marker) {
    return text.substr(std::min(before(text, marker).size() + marker.size(), text.size()));
}

std::string_view without_front(std::string_view text, std::string_view part) {
    return {std::ranges::mismatch(text, part).in1, text.end()};
}

std::string_view without_back(std::string_view text, std::string_view part) {
    return {text.begin(),
            std::ranges::mismatch(std::views::reverse(text), std::views::reverse(part)).in1.base()};
}

std::string replaced(std::string_view text, std::string_view from, std::string_view to) {
    std::string result;
    for (; text.contains(from); text = after(text, from)) result.append(before(text, from)).append(to);
    return result.append(text);
}

std::vector<std::string_view> lexemes(std::string_view text) {
    std::vector<std::string_view> parts;
    for (; !text.empty(); text.remove_prefix(parts.back().size()))
        parts.push_back(text.substr(0, lexeme_size(text)));
    return parts;
}

bool is_tag(std::string_view lexeme) {
    return !lexeme.empty() && tag_size(lexeme) == lexeme.size();
}

std::vector<std::string_view> tags(std::string_view text) {
    std::vector<std::string_view> found = lexemes(text);
    std::erase_if(found, [](std::string_view lexeme) { return !is_tag(lexeme); });
    return found;
}

std::string_view first_lexeme(std::string_view text) {
    text = trim_front(text);
    return text.substr(0, lexeme_size(text));
}

void append_escaped(std::string& json, char byte) {
    constexpr std::string_view kSpecial = "\"\\\n\r\t\b\f";
    constexpr std::string_view kLetters = "\"\\nrtbf";
    if (const size_t index = kSpecial.find(byte); index != std::string_view::npos) {
        json += {'\\', kLetters[index]};
    } else if (static_cast<uint8_t>(byte) < ' ') {
        json += fmt::format("\\u{:04x}", static_cast<int>(byte));
    } else {
        json += byte;
    }
}

std::string json_string(std::string_view text) {
    std::string json = "\"";
    for (const char byte : text) append_escaped(json, byte);
    return json + '"';
}

}  // namespace reprise::tools
