#pragma once

#include <cstdint>
#include <string>

#include "chat/json_schema/schema.h"
#include "chat/tools/literal_reader.h"

namespace reprise::tools {

/// Converts an unquoted value to JSON, one byte at a time. The value is a string unless it parses as another
/// type that `types` allows. Output is held back only while the type is undecided.
class RawValue {
public:
    explicit RawValue(json_schema::Types types) : types_(types) {}

    /// Both append to `json`. They return false if an array or object, part of which is already written,
    /// turns out to be invalid.
    bool push(char byte, std::string& json);
    bool end(std::string& json);

    /// Writes whatever is held back, for a value that is cut short.
    void flush(std::string& json);

private:
    enum class State : uint8_t { blank, in_doubt, string, container };

    void choose(char first);
    void read(char byte, std::string& json);
    void become_string(std::string& json);
    [[nodiscard]] bool allows(char first) const;

    json_schema::Types types_;
    State state_ = State::blank;
    LiteralReader reader_;
    ReadState progress_ = ReadState::more;
    std::string text_;  ///< This and `literal_` are buffered while the type is undecided.
    std::string literal_;
};

}  // namespace reprise::tools
