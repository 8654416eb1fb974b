#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "chat/tools/pattern.h"

namespace reprise::tools {

/// Where a reader stands after a byte.
enum class ReadState : uint8_t { more, done, failed };

/// Turns one value into JSON, a byte at a time. JSON comes out as it went in. It also reads what models write
/// in its place: Python's literals and keyword arguments, bare keys, a last comma, and raw line feeds.
///
/// What it has written is always the start of a JSON value.
class LiteralReader {
public:
    /// Between two of `raw_quote`, if there is one, stands a string without escapes.
    explicit LiteralReader(std::string_view raw_quote = {});

    /// Appends to `json`. A number or a word is done only with the byte after it. Stop once it is not `more`.
    ReadState push(char byte, std::string& json);

    /// After a failure, the last bytes, of which nothing was written.
    [[nodiscard]] const std::string& unread() const { return held_; }

private:
    enum class State : uint8_t {
        before_value,
        before_key,
        after_key,
        after_value,
        in_word,
        in_bare_key,
        in_raw_quote,
        in_raw_string,
        in_string,
        in_escape,
    };

    bool step(char byte, std::string& json);
    bool read_between(char byte, std::string& json);
    bool start_item(char byte, std::string& json);
    bool close_bracket(std::string& json);
    bool read_word(char byte, std::string& json);
    bool read_bare_key(char byte, std::string& json);
    bool read_raw_quote(std::string& json);
    void read_raw_string(char byte, std::string& json);
    void read_string(char byte, std::string& json);
    void read_escape(char byte, std::string& json);
    void write(std::string_view text, std::string& json);
    void end_string(std::string& json);

    std::string raw_quote_;
    Terminator raw_end_;

    State state_ = State::before_value;
    std::string closers_;     ///< Of the brackets that are open.
    bool may_close_ = false;  ///< Whether one may close here.
    bool is_key_ = false;     ///< Whether the string is one.
    char quote_ = '"';
    std::string held_;     ///< The token so far.
    std::string pending_;  ///< A comma and white space, which wait for an item to follow.
};

}  // namespace reprise::tools
