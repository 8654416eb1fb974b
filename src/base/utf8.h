#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace reprise::utf8 {

bool is_valid(std::string_view text);

/// The number of bytes that end `text` and that more bytes could still make a character.
size_t unfinished_tail(std::string_view text);

/// `text` with U+FFFD for each ill-formed sequence. Cutting a text anywhere but inside its
/// unfinished tail, and repairing the parts, gives the same result as repairing it whole.
std::string repair(std::string_view text);

}  // namespace reprise::utf8
