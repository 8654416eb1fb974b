#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace reprise::jinja {

struct Lexeme {
    enum class Type : uint8_t {
        data,     ///< Text outside tags, less the white space that they remove.
        name,     ///< Also keywords.
        sign,     ///< An operator, a bracket, or one of `{{`, `}}`, `{%` and `%}`.
        string,   ///< Without its quotes and escapes.
        integer,  ///< As it was written.
        floating,
        end,
    };

    Type type;
    uint32_t line;
    std::string text;
};

/// Applies `trim_blocks` and `lstrip_blocks`, and removes comments and `raw` tags. The last lexeme is `end`.
/// Throws an Error that gives the line.
std::vector<Lexeme> scan(std::string_view source);

}  // namespace reprise::jinja
