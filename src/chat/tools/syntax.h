#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "chat/tools/format.h"

/// A format as data. One parser reads by it and one grammar is written from it; neither knows any model.
///
/// Each string is a pattern (see pattern.h) with the white space that the template writes. Of several
/// spellings the first is the one to prefer, and the others are those that models also use.
namespace reprise::tools {

struct Enclosure {
    std::string open;
    std::string close;

    bool operator==(const Enclosure&) const = default;
};

/// All of a turn but its calls.
struct TurnSyntax {
    std::string header;   ///< How the generation prompt ends, before any reasoning.
    Enclosure reasoning;  ///< Empty if the model has none.

    std::string content_indent;              ///< White space before content that starts the turn.
    std::vector<std::string> content_opens;  ///< Where content has a mark of its own.
    std::string content_close;               ///< Then another part of the turn may follow this.
    std::string end;                         ///< All that follows the content of an answer.

    [[nodiscard]] bool has_reasoning() const { return !reasoning.close.empty(); }
};

struct ArgumentSyntax {
    enum class Style : uint8_t {
        json,     ///< `{"key": "text"}`
        literal,  ///< The like of it with bare keys: `{key:<|"|>text<|"|>}` or `(key="text")`.
        tagged,   ///< `<parameter=key>text</parameter>`, where nothing is escaped.
    };
    Style style = Style::json;

    // Unless tagged.
    Enclosure brackets = {"{", "}"};
    std::string quote = "\"";  ///< One of several bytes knows no escapes.
    std::string assignment = ": ";
    std::string comma = ", ";
    bool sorts_keys = false;

    // If tagged. Each enclosure opens with the key. Where they are the same, only the schema tells the type.
    Enclosure string;
    Enclosure non_string;
    std::optional<Enclosure> awkward_string;  ///< For one with line feeds or markup.
    std::string no_arguments;                 ///< White space that stands in their place.

    // How the template spells values, unless in JSON.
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
    nine_letters,    ///< Or digits.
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
