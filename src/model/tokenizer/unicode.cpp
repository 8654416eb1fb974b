#include "model/tokenizer/unicode.h"

#include <unicode/uchar.h>
#include <unicode/utf8.h>

#include <algorithm>
#include <array>
#include <utility>

namespace reprise::tokenizer {
namespace {

constexpr uint8_t kRegexVersion = 16;
constexpr uint8_t kBertVersion = 8;

bool has_category(char32_t code, uint32_t categories) {
    return (U_GET_GC_MASK(static_cast<UChar32>(code)) & categories) != 0;
}

bool has_bert_category(char32_t code, uint32_t categories) {
    switch (code) {  // Later versions moved these into or out of the categories that BERT asks for.
        case 0x166D:
        case 0x111C9:
            return (categories & U_GC_PO_MASK) != 0;
        case 0x1734:
        case 0x1171E:
            return (categories & U_GC_MN_MASK) != 0;
        case 0x1885:
        case 0x1886:
        case 0xA9BD:
            return false;
        default:
            return has_category(code, categories) && is_assigned_by(code, kBertVersion);
    }
}

}  // namespace

Character decode_multibyte(std::string_view text) {
    const auto length = static_cast<int32_t>(std::min<size_t>(text.size(), U8_MAX_LENGTH));
    int32_t bytes = 0;
    UChar32 code = 0;
    U8_NEXT_OR_FFFD(text, bytes, length, code);  // NOLINT(bugprone-inc-dec-in-conditions): ICU's own macro.
    return {static_cast<char32_t>(code), static_cast<size_t>(bytes)};
}

Character character_before(std::string_view text, size_t at) {
    size_t begin = at - 1;
    while (begin > 0 && at - begin < U8_MAX_LENGTH && U8_IS_TRAIL(text[begin])) --begin;
    const Character character = character_at(text, begin);
    return begin + character.bytes == at ? character : Character{0xFFFD, 1};
}

void append_utf8(std::string& text, char32_t code) {
    std::array<uint8_t, U8_MAX_LENGTH> bytes{};
    size_t length = 0;
    U8_APPEND_UNSAFE(bytes, length, code);
    text.append(bytes.begin(), bytes.begin() + length);
}

size_t trimmed_length(std::string_view text) {
    size_t end = text.size();
    while (end > 0) {
        const Character last = character_before(text, end);
        if (!is_space(last.code)) break;
        end -= last.bytes;
    }
    return end;
}

bool is_assigned_by(char32_t code, uint8_t version) {
    if (code < 0x80) return true;
    std::array<uint8_t, U_MAX_VERSION_LENGTH> age{};
    u_charAge(static_cast<UChar32>(code), age.data());
    return age[0] != 0 && age[0] <= version;
}

bool is_space(char32_t code) {
    if (code < 0x80) return code == ' ' || (code >= '\t' && code <= '\r');
    return u_isUWhiteSpace(static_cast<UChar32>(code)) != 0;
}

bool is_numeric(char32_t code) {
    if (code < 0x80) return code >= '0' && code <= '9';
    return has_category(code, U_GC_N_MASK) && is_assigned_by(code, kRegexVersion);
}

CharacterClass class_of(char32_t code) {
    if ((code >= 'a' && code <= 'z') || (code >= 'A' && code <= 'Z')) return CharacterClass::letter;
    if (is_space(code)) return CharacterClass::space;
    if (!is_assigned_by(code, kRegexVersion)) return CharacterClass::other;
    if (has_category(code, U_GC_L_MASK)) return CharacterClass::letter;
    return is_numeric(code) ? CharacterClass::number : CharacterClass::other;
}

bool is_word_character(char32_t code) {
    const auto has = [&](UProperty property) {
        return u_hasBinaryProperty(static_cast<UChar32>(code), property) != 0;
    };
    return is_assigned_by(code, kRegexVersion) &&
           (has(UCHAR_ALPHABETIC) || has(UCHAR_JOIN_CONTROL) ||
            has_category(code, U_GC_M_MASK | U_GC_ND_MASK | U_GC_PC_MASK));
}

bool is_bert_control(char32_t code) {
    if (code == '\t' || code == '\n' || code == '\r') return false;
    return code == 0xFFFD || has_bert_category(code, U_GC_CC_MASK | U_GC_CF_MASK | U_GC_CO_MASK);
}

bool is_bert_mark(char32_t code) {
    return code >= 0x80 && has_bert_category(code, U_GC_MN_MASK);
}

bool is_bert_punctuation(char32_t code) {
    return has_bert_category(code, code < 0x80 ? U_GC_P_MASK | U_GC_S_MASK : U_GC_P_MASK);
}

bool is_bert_ideograph(char32_t code) {
    // Extension E really starts at 2B820, but `tokenizers` has it as here.
    static constexpr std::array<std::pair<char32_t, char32_t>, 7> kBlocks{{{0x3400, 0x4DBF},
                                                                           {0x4E00, 0x9FFF},
                                                                           {0xF900, 0xFAFF},
                                                                           {0x20000, 0x2A6DF},
                                                                           {0x2A700, 0x2B81F},
                                                                           {0x2B920, 0x2CEAF},
                                                                           {0x2F800, 0x2FA1F}}};
    return code >= kBlocks.front().first && std::ranges::any_of(kBlocks, [&](const auto& block) {
               return block.first <= code && code <= block.second;
           });
}

}  // namespace reprise::tokenizer
