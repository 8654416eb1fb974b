#include "chat/jinja/characters.h"

#include <unicode/bytestream.h>
#include <unicode/casemap.h>
#include <unicode/uchar.h>

#include <algorithm>
#include <bit>
#include <limits>

#include "base/utf8.h"
#include "chat/jinja/budget.h"
#include "chat/jinja/errors.h"

namespace reprise::jinja {
namespace {

constexpr char32_t kReplacement = 0xFFFD;

bool is_continuation(char byte) {
    return (static_cast<uint8_t>(byte) & 0xC0U) == 0x80;
}

int32_t property(char32_t code, UProperty which) {
    return u_getIntPropertyValue(static_cast<UChar32>(code), which);
}

bool is_in(char32_t code, uint32_t categories) {
    return (static_cast<uint32_t>(property(code, UCHAR_GENERAL_CATEGORY_MASK)) & categories) != 0;
}

}  // namespace

Character decode_wide(std::string_view bytes) {
    const auto lead = static_cast<uint8_t>(bytes.front());
    const size_t size = std::countl_one(lead);
    if (size < 2 || size > 4 || size > bytes.size() || !utf8::is_valid(bytes.substr(0, size))) {
        return {kReplacement, 1};
    }
    char32_t code = lead & (0x7FU >> size);
    for (const char byte : bytes.substr(1, size - 1))
        code = code << 6U | (static_cast<uint8_t>(byte) & 0x3FU);
    return {code, size};
}

Character character_before(std::string_view bytes, size_t offset) {
    size_t start = offset - 1;
    while (start > 0 && offset - start < 4 && is_continuation(bytes[start])) --start;
    const Character character = character_at(bytes, start);
    return start + character.size == offset ? character : Character{kReplacement, 1};
}

size_t count_characters(std::string_view bytes) {
    budget::spend(bytes.size() / 8);
    size_t count = 0;
    for (size_t offset = 0; offset < bytes.size(); ++count) offset += character_at(bytes, offset).size;
    return count;
}

size_t offset_of_character(std::string_view bytes, size_t index) {
    size_t offset = 0;
    for (; offset < bytes.size() && index > 0; --index) offset += character_at(bytes, offset).size;
    budget::spend(offset / 8);
    return offset;
}

std::string encode(char32_t code) {
    if (code < 0x80) return {static_cast<char>(code)};
    if (code > 0x10FFFF || (code >= 0xD800 && code <= 0xDFFF)) code = kReplacement;
    std::string bytes(size_t{2} + (code >= 0x800 ? 1 : 0) + (code >= 0x10000 ? 1 : 0), '\0');
    for (size_t index = bytes.size() - 1; index > 0; --index, code >>= 6U) {
        bytes[index] = static_cast<char>(0x80U | (code & 0x3FU));
    }
    bytes[0] = static_cast<char>(0xFF00U >> bytes.size() | code);
    return bytes;
}

bool is_space(char32_t code) {
    if (code < 0x80) return (code >= '\t' && code <= '\r') || (code >= 0x1C && code <= ' ');
    return property(code, UCHAR_WHITE_SPACE) != 0;
}

bool is_line_break(char32_t code) {
    return std::u32string_view(U"\n\v\f\r\x1C\x1D\x1E\x85\u2028\u2029").contains(code);
}

bool is_letter(char32_t code) {
    return is_in(code, U_GC_L_MASK);
}

bool is_decimal(char32_t code) {
    return property(code, UCHAR_NUMERIC_TYPE) == U_NT_DECIMAL;
}

bool is_digit(char32_t code) {
    return is_decimal(code) || property(code, UCHAR_NUMERIC_TYPE) == U_NT_DIGIT;
}

bool is_numeric(char32_t code) {
    return property(code, UCHAR_NUMERIC_TYPE) != U_NT_NONE;
}

bool is_alphanumeric(char32_t code) {
    return is_letter(code) || is_numeric(code);
}

bool is_printable(char32_t code) {
    return code < 0x7F ? code >= ' ' : !is_in(code, U_GC_C_MASK | U_GC_Z_MASK);
}

bool is_lower(char32_t code) {
    return property(code, UCHAR_LOWERCASE) != 0;
}

bool is_upper(char32_t code) {
    return property(code, UCHAR_UPPERCASE) != 0;
}

bool is_cased(char32_t code) {
    return property(code, UCHAR_CASED) != 0;
}

std::string map_case(std::string_view bytes, Case target) {
    if (bytes.size() > std::numeric_limits<int32_t>::max() / 3)
        fail("a string is too long to change its case");
    budget::spend(4 + bytes.size() / 8);
    std::string mapped;
    icu::StringByteSink<std::string> sink(&mapped);
    const icu::StringPiece source(bytes.data(), static_cast<int32_t>(bytes.size()));
    UErrorCode status = U_ZERO_ERROR;
    switch (target) {
        case Case::lower:
            icu::CaseMap::utf8ToLower("", 0, source, sink, nullptr, status);
            break;
        case Case::upper:
            icu::CaseMap::utf8ToUpper("", 0, source, sink, nullptr, status);
            break;
        case Case::folded:
            icu::CaseMap::utf8Fold(0, source, sink, nullptr, status);
            break;
        case Case::title:
            icu::CaseMap::utf8ToTitle("", U_TITLECASE_WHOLE_STRING, nullptr, source, sink, nullptr, status);
            break;
    }
    if (status > U_ZERO_ERROR)
        fail(std::string("cannot change the case of a string: ") + u_errorName(status));
    return mapped;
}

}  // namespace reprise::jinja
