#include "chat/json_schema/text.h"

#include <fmt/format.h>

#include <bit>
#include <cstdint>

#include "base/utf8.h"

namespace reprise::json_schema {

std::u32string decode(std::string_view text) {
    std::u32string characters;
    for (const char letter : utf8::repair(text)) {
        const auto byte = static_cast<uint8_t>(letter);
        const auto marks = static_cast<unsigned>(std::countl_one(byte));
        const char32_t bits = byte & (0x7FU >> marks);
        if (marks == 1) {
            characters.back() = (characters.back() << 6U) | bits;
        } else {
            characters += bits;
        }
    }
    return characters;
}

std::string quote(std::string_view text) {
    constexpr std::string_view kEscaped = "\"\\\b\f\n\r\t";
    constexpr std::string_view kLetters = "\"\\bfnrt";
    std::string quoted = "\"";
    for (const char byte : text) {
        if (const size_t index = kEscaped.find(byte); index != std::string_view::npos) {
            quoted += {'\\', kLetters[index]};
        } else if (static_cast<uint8_t>(byte) < 0x20) {
            quoted += fmt::format("\\u{:04x}", static_cast<uint8_t>(byte));
        } else {
            quoted += byte;
        }
    }
    return quoted + '"';
}

std::string shorten(std::string_view text) {
    constexpr size_t kMaxBytes = 200;
    if (text.size() <= kMaxBytes) return std::string(text);
    return "..." + utf8::repair(text.substr(text.size() - kMaxBytes));
}

}  // namespace reprise::json_schema
