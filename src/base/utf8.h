#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace reprise::utf8 {

bool is_valid(std::string_view text);

/// The length of the incomplete character at the end of `text`, or zero if there is none.
size_t unfinished_tail(std::string_view text);

/// Replaces each ill-formed sequence with U+FFFD. Repairing a text in parts gives the same result as
/// repairing it whole, as long as no part ends in an incomplete character.
std::string repair(std::string_view text);

}  // namespace reprise::utf8
