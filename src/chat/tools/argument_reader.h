#pragma once

#include <memory>
#include <string>
#include <vector>

#include "chat/tools/call.h"
#include "chat/tools/literal_reader.h"
#include "chat/tools/syntax.h"

namespace reprise::tools {

/// Converts one tool call's arguments to a JSON object, one byte at a time.
class ArgumentReader {
public:
    /// `syntax` must outlive the reader. `tool` is null if the request has no tool with the call's name.
    static std::unique_ptr<ArgumentReader> make(const CallSyntax& syntax, const Tool* tool);

    /// The patterns that the arguments can start with.
    static std::vector<std::string> beginnings(const CallSyntax& syntax);

    virtual ~ArgumentReader() = default;

    /// Appends to `json`. Stop calling it once the result is not `more`.
    virtual ReadState push(char byte, std::string& json) = 0;

    /// Call this if the text ends before the arguments do. It appends whatever is still buffered.
    virtual void flush(std::string& /*json*/) {}

    /// After `done` or `failed`, the last bytes pushed that belong to whatever follows the arguments.
    [[nodiscard]] virtual std::string unread() const = 0;
};

}  // namespace reprise::tools
