#pragma once

#include <memory>
#include <string>
#include <vector>

#include "chat/tools/call.h"
#include "chat/tools/literal_reader.h"
#include "chat/tools/syntax.h"

namespace reprise::tools {

/// Turns one call's arguments into a JSON object, a byte at a time.
class ArgumentReader {
public:
    /// `syntax` must outlive the reader. `tool` is null if the request lists none of the name.
    static std::unique_ptr<ArgumentReader> make(const CallSyntax& syntax, const Tool* tool);

    /// The patterns, one of which arguments start with.
    static std::vector<std::string> beginnings(const CallSyntax& syntax);

    virtual ~ArgumentReader() = default;

    /// Appends to `json`. Stop once it is not `more`.
    virtual ReadState push(char byte, std::string& json) = 0;

    /// The text has ended before the arguments. Appends what there is of them.
    virtual void flush(std::string& /*json*/) {}

    /// Once it is done or has failed: the last bytes pushed, which belong to what follows.
    [[nodiscard]] virtual std::string unread() const = 0;
};

}  // namespace reprise::tools
