#pragma once

#include <compare>
#include <string>

namespace reprise::json_schema {

/// How values are spelled. The default is JSON; tool calls come in many of its relatives.
struct Notation {
    std::string open_quote = "\"";
    std::string close_quote = "\"";

    /// With escapes, the quote is `"` or `'`. Without, a string ends at the first `close_quote`, whether or
    /// not the white space at the start of that is there, and only a small `maxLength` is enforced.
    bool has_escapes = true;

    bool has_bare_keys = false;
    bool sorts_keys = false;

    /// With the white space around them. If `comma` is empty, any usual white space is allowed.
    std::string comma;
    std::string colon;

    bool has_python_booleans = false;
    bool has_python_null = false;

    auto operator<=>(const Notation&) const = default;
};

}  // namespace reprise::json_schema
