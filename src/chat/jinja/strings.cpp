#include "chat/jinja/strings.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstring>
#include <string>

#include "chat/jinja/budget.h"
#include "chat/jinja/errors.h"

namespace reprise::jinja {
namespace {

// The longest run at one end whose characters all match.
size_t measure_run(std::string_view bytes, Side side, auto matches) {
    size_t run = 0;
    while (run < bytes.size()) {
        budget::spend();
        const size_t end = bytes.size() - run;
        const Character character =
            side == Side::left ? character_at(bytes, run) : character_before(bytes, end);
        if (!matches(character.code,
                     bytes.substr(side == Side::left ? run : end - character.size, character.size)))
            break;
        run += character.size;
    }
    return run;
}

// Removes `size` bytes from one end, and returns them.
std::string_view take(std::string_view& bytes, Side side, size_t size) {
    const std::string_view whole = bytes;
    bytes = side == Side::left ? whole.substr(size) : whole.substr(0, whole.size() - size);
    return side == Side::left ? whole.substr(0, size) : whole.substr(bytes.size());
}

void add_part(std::vector<std::string_view>& parts, std::string_view part) {
    budget::allocate(sizeof(std::string_view));
    parts.push_back(part);
}

std::vector<std::string_view> split_at_spaces(std::string_view bytes, int64_t limit, Side from) {
    const auto is_word = [](char32_t code, std::string_view) { return !is_space(code); };
    std::vector<std::string_view> parts;
    for (bytes = strip(bytes, from); !bytes.empty(); bytes = strip(bytes, from)) {
        const bool is_last = std::ssize(parts) == limit;
        add_part(parts, take(bytes, from, is_last ? bytes.size() : measure_run(bytes, from, is_word)));
    }
    return parts;
}

std::vector<std::string_view> split_at(std::string_view bytes, std::string_view separator, int64_t limit,
                                       Side from) {
    if (separator.empty()) fail("cannot split at an empty separator");
    std::vector<std::string_view> parts;
    while (std::ssize(parts) != limit) {
        const size_t match = from == Side::left ? find(bytes, separator) : find_last(bytes, separator);
        if (match == kAbsent) break;
        add_part(parts,
                 take(bytes, from, from == Side::left ? match : bytes.size() - match - separator.size()));
        take(bytes, from, separator.size());
    }
    add_part(parts, bytes);
    return parts;
}

struct Numeral {
    std::string sign;
    std::string digits;
};

// A misplaced underscore is left in, to be refused with other letters.
Numeral simplify(std::string_view text) {
    text = strip(text, Side::both);
    budget::spend(text.size());
    Numeral numeral{.sign = text.starts_with('-') ? "-" : ""};
    if (text.starts_with('-') || text.starts_with('+')) text.remove_prefix(1);
    const auto is_digit_at = [&](size_t index) {
        return index < text.size() && is_alphanumeric(static_cast<uint8_t>(text[index]));
    };
    for (size_t index = 0; index < text.size(); ++index) {
        if (text[index] != '_' || !is_digit_at(index - 1) || !is_digit_at(index + 1))
            numeral.digits += text[index];
    }
    if (numeral.digits.starts_with('-')) numeral.digits.clear();
    return numeral;
}

int64_t base_of_prefix(std::string_view digits) {
    if (digits.starts_with("0x") || digits.starts_with("0X")) return 16;
    if (digits.starts_with("0o") || digits.starts_with("0O")) return 8;
    return digits.starts_with("0b") || digits.starts_with("0B") ? 2 : 10;
}

}  // namespace

size_t find(std::string_view bytes, std::string_view part, size_t from) {
    if (from + part.size() > bytes.size()) return kAbsent;
    if (part.empty()) return from;
    // Unlike string_view::find, this is linear on any input.
    const void* match = memmem(bytes.data() + from, bytes.size() - from, part.data(), part.size());
    const size_t end = match ? static_cast<const char*>(match) - bytes.data() : bytes.size();
    budget::scan(end - from + part.size());
    return match ? end : kAbsent;
}

size_t find_last(std::string_view bytes, std::string_view part) {
    if (part.empty()) return bytes.size();
    for (size_t end = bytes.size(); end >= part.size(); --end) {
        budget::scan(bytes[end - 1] == part.back() ? part.size() : 0);
        if (bytes[end - 1] == part.back() && bytes.substr(0, end).ends_with(part)) return end - part.size();
    }
    return kAbsent;
}

std::string_view strip(std::string_view bytes, Side side, std::optional<std::string_view> characters) {
    const auto is_stripped = [&](char32_t code, std::string_view character) {
        return characters ? find(*characters, character) != kAbsent : is_space(code);
    };
    if (side != Side::right) bytes.remove_prefix(measure_run(bytes, Side::left, is_stripped));
    if (side != Side::left) bytes.remove_suffix(measure_run(bytes, Side::right, is_stripped));
    return bytes;
}

Text slice_of(const Text& text, std::string_view part) {
    const size_t begin = part.data() - text.bytes().data();
    return text.slice(begin, begin + part.size());
}

std::vector<std::string_view> split(std::string_view bytes, std::optional<std::string_view> separator,
                                    int64_t limit, Side from) {
    std::vector<std::string_view> parts =
        separator ? split_at(bytes, *separator, limit, from) : split_at_spaces(bytes, limit, from);
    if (from == Side::right) std::ranges::reverse(parts);
    return parts;
}

std::vector<std::string_view> split_lines(std::string_view bytes, bool keeps_ends) {
    const auto is_in_line = [](char32_t code, std::string_view) { return !is_line_break(code); };
    std::vector<std::string_view> lines;
    while (!bytes.empty()) {
        const size_t size = measure_run(bytes, Side::left, is_in_line);
        size_t end = size;
        if (size < bytes.size())
            end += bytes.substr(size).starts_with("\r\n") ? 2 : character_at(bytes, size).size;
        add_part(lines, bytes.substr(0, keeps_ends ? end : size));
        bytes.remove_prefix(end);
    }
    return lines;
}

Text replace(const Text& text, std::string_view old, const Text& replacement, int64_t limit) {
    Text result;
    size_t copied = 0;
    size_t from = 0;
    for (int64_t count = 0; count != limit; ++count) {
        budget::spend();
        const size_t match = find(text.bytes(), old, from);
        if (match == kAbsent) break;
        result.append(text, copied, match);
        result.append(replacement);
        copied = from = match + old.size();
        if (old.empty()) from += match < text.size() ? character_at(text.bytes(), match).size : 1;
    }
    result.append(text, copied, text.size());
    return result;
}

Text repeated(const Text& text, size_t count) {
    Text result;
    if (text.empty()) return result;
    budget::check_text_size(count);
    budget::spend(count);
    for (size_t done = 0; done < count; ++done) result.append(text);
    return result;
}

Text pad(const Text& text, size_t left, const Text& fill, size_t right) {
    Text result = repeated(fill, left);
    result.append(text);
    result.append(repeated(fill, right));
    return result;
}

Text pad_to(const Text& text, int64_t width, Side side, const Text& fill) {
    const size_t length = count_characters(text.bytes());
    const size_t wanted = std::max<int64_t>(width, 0);
    const size_t margin = wanted - std::min(wanted, length);
    size_t left = side == Side::left ? margin : 0;
    if (side == Side::both) left = margin / 2 + (margin & wanted & 1U);  // Python's way to break a tie.
    return pad(text, left, fill, margin - left);
}

Text change_case(const Text& text, Case target) {
    const std::string_view bytes = text.bytes();
    Text result;
    size_t done = 0;
    const auto map_up_to = [&](size_t end, uint32_t tag) {
        if (end > done) result.append(map_case(bytes.substr(done, end - done), target), tag);
        done = end;
    };
    for (const TaggedRange& mark : text.tagged_ranges()) {
        map_up_to(mark.begin, 0);
        map_up_to(mark.end, mark.tag);
    }
    map_up_to(text.size(), 0);
    return result;
}

Text capitalize(const Text& text) {
    if (text.empty()) return text;
    const Text first = text.slice(0, character_at(text.bytes(), 0).size);
    // All is lowered together, because a final sigma depends on the letter before it.
    const Text lowered = change_case(text, Case::lower);
    Text result = change_case(first, Case::title);
    result.append(lowered, change_case(first, Case::lower).size(), lowered.size());
    return result;
}

std::optional<int64_t> parse_integer(std::string_view text, int64_t base) {
    Numeral numeral = simplify(text);
    const int64_t implied = base_of_prefix(numeral.digits);
    if (base == 0) base = implied;
    if (base < 2 || base > 36) return std::nullopt;
    if (base == implied && base != 10) numeral.digits.erase(0, 2);
    const std::string plain = numeral.sign + numeral.digits;
    const char* const end = plain.data() + plain.size();
    int64_t integer = 0;
    const auto result = std::from_chars(plain.data(), end, integer, static_cast<int>(base));
    return result.ec == std::errc() && result.ptr == end ? std::optional(integer) : std::nullopt;
}

std::optional<double> parse_float(std::string_view text) {
    const auto [sign, digits] = simplify(text);
    const char* const end = digits.data() + digits.size();
    double number = 0;
    const auto result = std::from_chars(digits.data(), end, number);
    if (result.ec == std::errc::invalid_argument || result.ptr != end) return std::nullopt;
    if (result.ec == std::errc::result_out_of_range) number = digits.contains('-') ? 0 : HUGE_VAL;
    return sign.empty() ? number : -number;
}

}  // namespace reprise::jinja
