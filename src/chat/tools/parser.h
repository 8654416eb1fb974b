#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "chat/tools/call.h"
#include "chat/tools/format.h"

namespace reprise::tools {

struct Delta {
    enum class Kind : uint8_t {
        reasoning,
        content,
        call,       ///< Starts a call. The text is its whole name.
        arguments,  ///< The next piece of the last call's JSON object.
    };

    Kind kind = Kind::content;
    std::string text;  ///< Valid UTF-8, and never empty.
    /// A call's id, if the model wrote one that has the right form and is new in this turn.
    std::string id;

    bool operator==(const Delta&) const = default;
};

/// A streaming parser that splits one assistant turn into reasoning, content and tool calls, in linear time.
///
/// Deltas are never retracted, and add up to the same result however the text is chunked. Arguments are JSON
/// in every format, with the order of keys and the spelling of numbers kept. White space that the template
/// would add back is dropped, so that rendering the turn in the next prompt reproduces the generated text.
///
/// It never throws: text that does not parse is content. It is not thread-safe.
class Parser {
public:
    /// Keeps no reference to either argument.
    Parser(const Format& format, const TurnOptions& turn_options);
    ~Parser();
    Parser(Parser&&) noexcept;
    Parser& operator=(Parser&&) noexcept;

    /// `text` may end inside a UTF-8 character. It must not include the token that ends generation.
    std::vector<Delta> feed(std::string_view text);

    /// Emits the text that was held back because it might have begun a marker. Call it once, after the last
    /// feed().
    std::vector<Delta> finish();

    /// Whether the last call's arguments are incomplete. After finish(), this means that the call was cut
    /// short or malformed, and that its arguments are only a prefix of a JSON object.
    [[nodiscard]] bool is_in_call() const;

private:
    struct Parts;
    std::unique_ptr<Parts> parts_;
};

}  // namespace reprise::tools
