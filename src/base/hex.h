#pragma once

#include <charconv>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

namespace reprise {

/// The number that all of `text` spells in `base`.
template <class Integer>
std::optional<Integer> parse_number(std::string_view text, int base) {
    Integer value = 0;
    const auto [end, error] = std::from_chars(text.begin(), text.end(), value, base);
    return error == std::errc() && end == text.end() ? std::optional(value) : std::nullopt;
}

/// The array or plain struct whose bytes to_hex() spells as `text`.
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
