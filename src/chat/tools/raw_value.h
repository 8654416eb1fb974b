#pragma once

#include <cstdint>
#include <string>

#include "chat/json_schema/schema.h"
#include "chat/tools/literal_reader.h"

namespace reprise::tools {

/// Turns a value that has no quotes into JSON, a byte at a time. It is of another type than a string if it
/// reads as one that `types` allows. It is held back only while that is in doubt.
class RawValue {
public:
    explicit RawValue(json_schema::Types types) : types_(types) {}

    /// Both append to `json`. False means that an array or an object, of which some is written, is not valid.
    bool push(char byte, std::string& json);
    bool end(std::string& json);

    /// Gives up waiting, for a value that is cut short.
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
    std::string text_;  ///< While in doubt, as is the next.
    std::string literal_;
};

}  // namespace reprise::tools
