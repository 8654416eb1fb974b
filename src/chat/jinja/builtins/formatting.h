#pragma once

#include "chat/jinja/arguments.h"
#include "chat/jinja/value.h"

// Python's two ways to fill in a string. If that is markup, what goes into it is escaped.
namespace reprise::jinja {

/// `format % values`.
Value format_percent(const Value& format, const Value& values);

/// `format.format(...)`.
Value format_braces(const Value& format, const Arguments& arguments);

}  // namespace reprise::jinja
