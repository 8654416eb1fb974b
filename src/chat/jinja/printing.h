#pragma once

#include <string>

#include "chat/jinja/value.h"

// Values as text, as Python writes them.
namespace reprise::jinja {

/// Appends Python's `str(value)`.
void print(Text& out, const Value& value);
Text to_text(const Value& value);

/// A string is returned as it is, markup or not.
Value to_string(const Value& value);

/// Appends Python's `repr(value)`.
void print_repr(Text& out, const Value& value);

/// Escapes for HTML what is not markup already.
Value to_markup(const Value& value);

/// The shortest digits that round-trip to `number`, formatted as Python's repr does.
std::string float_repr(double number);

/// `code` in `digits` hexadecimal digits, after `prefix`.
std::string hex_escape(const char* prefix, char32_t code, size_t digits);

/// The shortest of Python's hexadecimal escapes that holds `code`.
std::string python_escape(char32_t code);

}  // namespace reprise::jinja
