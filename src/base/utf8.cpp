#include "base/utf8.h"

#include <algorithm>
#include <cstdint>

namespace reprise::utf8 {
namespace {

struct Sequence {
    size_t present;  ///< Leading bytes that are valid so far; at least one.
    size_t needed;   ///< Bytes of the whole character; zero if the first byte is invalid.
};

// The narrower ranges of some second bytes rule out overlong forms, surrogates and values past U+10FFFF.
Sequence first_sequence(std::string_view text) {
    const auto lead = static_cast<uint8_t>(text.front());
    if (lead < 0x80) return {.present = 1, .needed = 1};
    if (lead < 0xC2 || lead > 0xF4) return {.present = 1, .needed = 0};
    Sequence sequence{.present = 1, .needed = size_t{2} + (lead >= 0xE0 ? 1 : 0) + (lead >= 0xF0 ? 1 : 0)};
    uint8_t low = 0x80;
    uint8_t high = 0xBF;
    if (lead == 0xE0) low = 0xA0;
    if (lead == 0xF0) low = 0x90;
    if (lead == 0xED) high = 0x9F;
    if (lead == 0xF4) high = 0x8F;
    for (; sequence.present < std::min(sequence.needed, text.size()); ++sequence.present) {
        const auto byte = static_cast<uint8_t>(text[sequence.present]);
        if (byte < low || byte > high) break;
        low = 0x80;
        high = 0xBF;
    }
    return sequence;
}

}  // namespace

bool is_valid(std::string_view text) {
    while (!text.empty()) {
        const auto [present, needed] = first_sequence(text);
        if (present != needed) return false;
        text.remove_prefix(present);
    }
    return true;
}

size_t unfinished_tail(std::string_view text) {
    for (size_t length = 1; length <= std::min<size_t>(3, text.size()); ++length) {
        const auto [present, needed] = first_sequence(text.substr(text.size() - length));
        if (present == length && needed > length) return length;
    }
    return 0;
}

std::string repair(std::string_view text) {
    std::string repaired;
    while (!text.empty()) {
        const auto [present, needed] = first_sequence(text);
        repaired += present == needed ? text.substr(0, present) : "\uFFFD";
        text.remove_prefix(present);
    }
    return repaired;
}

}  // namespace reprise::utf8
