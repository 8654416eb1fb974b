#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "chat/tools/format.h"

/// A tool-call format as plain data. The parser and the grammar builder both work from it, and neither has
/// code for a particular model.
///
/// Each string is a pattern (see pattern.h) with the white space that the template writes. In a list of
/// spellings, the first is preferred, and the others are variants that models also write.
namespace reprise::tools {

struct Enclosure {
    std::string open;
    std::string close;

    bool operator==(const Enclosure&) const = default;
};

/// The syntax of a turn, apart from its calls.
struct TurnSyntax {
    std::string header;   ///< How the generation prompt ends, before any reasoning.
    Enclosure reasoning;  ///< Empty if the model has none.

    std::string content_indent;              ///< White space before content that starts the turn.
    std::vector<std::string> content_opens;  ///< For formats in which content has its own marker.
    std::string content_close;               ///< After this, another part of the turn may follow.
    std::string end;                         ///< Everything after the content of an answer.

    [[nodiscard]] bool has_reasoning() const { return !reasoning.close.empty(); }
};

struct ArgumentSyntax {
    enum class Style : uint8_t {
        json,     ///< `{"key": "text"}`
        literal,  ///< Similar, with unquoted keys: `{key:<|"|>text<|"|>}` or `(key="text")`.
        tagged,   ///< `<parameter=key>text</parameter>`, where nothing is escaped.
    };
    Style style = Style::json;

    // For the styles `json` and `literal`.
    Enclosure brackets = {"{", "}"};
    std::string quote = "\"";  ///< A quote of several bytes means that strings have no escapes.
    std::string assignment = ": ";
    std::string comma = ", ";
    bool sorts_keys = false;

    // For the style `tagged`. Each enclosure's opening contains the key. If the enclosures are equal, only
    // the schema gives a value's type.
    Enclosure string;
    Enclosure non_string;
    std::optional<Enclosure> multiline_string;  ///< For a string that has newlines or markup.
    std::string no_arguments;  ///< The white space that is written if there are no arguments.

    // How the template spells values, in the styles other than `json`.
    bool python_booleans = false;
    bool python_null = false;
    bool python_containers = false;
};

/// The calls of a turn are: open head ARGUMENTS tail (separator head ARGUMENTS tail)* close.
struct CallSyntax {
    std::string lead_in;  ///< Between the header and calls that start the turn. It may hold empty reasoning.
    std::string gap;      ///< White space between content and calls.

    std::vector<std::string> opens;
    std::vector<std::string> heads;  ///< All start with the same slot, and hold the name.
    ArgumentSyntax arguments;
    std::vector<std::string> tails = {""};
    std::optional<std::string> separator;  ///< Absent if a turn has one call at most.
    std::string close;
};

enum class IdForm : uint8_t {
    any,
    nine_letters,    ///< Nine letters or digits.
    name_and_index,  ///< `functions.NAME:0`
};

struct Syntax {
    TurnSyntax turn;
    CallSyntax calls;
    IdForm ids = IdForm::any;
    Replay replay;
    bool is_generic = false;
};

}  // namespace reprise::tools
