#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "chat/tools/pattern.h"

namespace reprise::tools {

/// A reader's status after a byte.
enum class ReadState : uint8_t { more, done, failed };

/// Converts one value to JSON, one byte at a time. JSON passes through unchanged. It also accepts what models
/// write instead of JSON: Python literals and keyword arguments, unquoted keys, trailing commas, and raw
/// newlines.
///
/// Its output so far is always a prefix of a valid JSON value.
class LiteralReader {
public:
    /// If `raw_quote` is not empty, it delimits strings that have no escapes.
    explicit LiteralReader(std::string_view raw_quote = {});

    /// Appends to `json`. A number or a word is complete only at the byte after it. Stop calling it once the
    /// result is not `more`.
    ReadState push(char byte, std::string& json);

    /// After a failure, the last bytes pushed, which produced no output.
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
    std::string closers_;     ///< The closing bracket of each open one.
    bool may_close_ = false;  ///< Whether a closing bracket may come next.
    bool is_key_ = false;     ///< Whether the current string is a key.
    char quote_ = '"';
    std::string held_;     ///< The token so far.
    std::string pending_;  ///< A comma and white space, held back until an item follows.
};

}  // namespace reprise::tools
