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
        arguments,  ///< More of the last call's JSON object.
    };

    Kind kind = Kind::content;
    std::string text;  ///< Valid UTF-8, and never empty.
    std::string id;    ///< Of a call, if the model wrote one of the right form that is new in this turn.

    bool operator==(const Delta&) const = default;
};

/// Sorts one turn's text into reasoning, content and calls, as it is generated and in linear time.
///
/// Deltas are never taken back, and join to the same result however the text is cut. Arguments are JSON in
/// every format, with the order of keys and the spelling of numbers kept. White space that the template would
/// put back is dropped, so that replaying the turn gives the generated text again.
///
/// Nothing throws: what does not parse is content. For one thread at a time.
class Parser {
public:
    /// Keeps no reference to either argument.
    Parser(const Format& format, const Expectation& expectation);
    ~Parser();
    Parser(Parser&&) noexcept;
    Parser& operator=(Parser&&) noexcept;

    /// `text` may end inside a character. The token that ends generation is no part of it.
    std::vector<Delta> feed(std::string_view text);

    /// Gives what was held back in case it began a mark. Call it once, last.
    std::vector<Delta> finish();

    /// Whether the last call's arguments are unfinished. After finish(), the call was cut short or broke off,
    /// and its arguments are only the start of an object.
    [[nodiscard]] bool is_in_call() const;

private:
    struct Parts;
    std::unique_ptr<Parts> parts_;
};

}  // namespace reprise::tools
