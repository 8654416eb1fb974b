#pragma once

#include "chat/jinja/arguments.h"
#include "chat/jinja/value.h"

// Python's two kinds of string formatting. If the format string is markup, the inserted values are escaped.
namespace reprise::jinja {

/// `format % values`.
Value format_percent(const Value& format, const Value& values);

/// `format.format(...)`.
Value format_braces(const Value& format, const Arguments& arguments);

}  // namespace reprise::jinja
