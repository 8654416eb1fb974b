#pragma once

#include <string_view>

namespace reprise::json_schema {

/// A regular expression for the common forms of a `format`. It matches only valid strings. Empty if the
/// format is unknown.
std::string_view pattern_of_format(std::string_view format);

/// Whether a `format` only says how a string is used or shown, and so allows any string.
bool is_any_text(std::string_view format);

}  // namespace reprise::json_schema
