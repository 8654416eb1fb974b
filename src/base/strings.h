#pragma once

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace reprise {

/// Lower-cases ASCII letters, for case-insensitive names: headers, hosts, extensions and encodings.
inline std::string in_lower_case(std::string_view text) {
    std::string lower(text);
    std::ranges::transform(lower, lower.begin(), [](unsigned char byte) { return std::tolower(byte); });
    return lower;
}

/// Parses all of `text` as an integer in `base`.
template <class Integer>
std::optional<Integer> parse_number(std::string_view text, int base) {
    Integer value = 0;
    const auto [end, error] = std::from_chars(text.begin(), text.end(), value, base);
    return error == std::errc() && end == text.end() ? std::optional(value) : std::nullopt;
}

/// The inverse of to_hex(), for an array or a plain struct.
template <class T>
std::optional<T> from_hex(std::string_view text) {
    T value{};
    if (text.size() != 2 * sizeof value) return std::nullopt;
    for (std::byte& byte : std::as_writable_bytes(std::span(&value, 1))) {
        const std::optional<uint8_t> digits = parse_number<uint8_t>(text.substr(0, 2), 16);
        if (!digits) return std::nullopt;
        byte = std::byte{*digits};
        text.remove_prefix(2);
    }
    return value;
}

}  // namespace reprise
