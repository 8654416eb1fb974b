#pragma once

#include <optional>

#include "chat/jinja/value.h"

namespace reprise::jinja {

/// The arguments of Python's `json.dumps`.
struct JsonStyle {
    bool is_ascii = false;
    bool sorts_keys = false;
    /// Absent for a single line.
    std::optional<Text> indent;
    Text item_separator{", "};
    Text key_separator{": "};
};

/// Fails for values that Python cannot serialize either, such as an undefined value.
Text to_json(const Value& value, const JsonStyle& style);

}  // namespace reprise::jinja
