#pragma once

#include <string_view>

namespace reprise::json_schema {

/// A regular expression for the usual strings of a `format`, all of them valid. Empty if it is not known.
std::string_view pattern_of_format(std::string_view format);

/// Whether a `format` says how a string is used or shown, and allows any.
bool is_any_text(std::string_view format);

}  // namespace reprise::json_schema
