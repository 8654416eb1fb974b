#pragma once

#include <cstddef>
#include <map>
#include <span>
#include <string>
#include <string_view>

#include "scheduler/request.h"

namespace reprise::server {

/// Finds the tokens that spell each text of a reply, so that its logprobs leave out those of the reasoning,
/// the calls and their markers.
class TextTokens {
public:
    using Span = std::span<const scheduler::OutputToken>;

    /// `so_far` has all the tokens that the parser has read. They must stay valid until the next call.
    void read(Span so_far) {
        for (const scheduler::OutputToken& token : so_far.subspan(tokens_.size())) text_ += token.text;
        tokens_ = so_far;
    }

    /// Gives `block` the tokens of `delta`, which the parser has just added to it, and returns them.
    Span assign(size_t block, std::string_view delta);

    [[nodiscard]] Span of(size_t block) const;

private:
    struct Range {
        size_t begin = 0;
        size_t end = 0;
    };

    Span tokens_;
    std::string text_;
    size_t next_ = 0;    ///< The first token that is neither assigned nor passed over.
    size_t offset_ = 0;  ///< Where that starts in `text_`.
    std::map<size_t, Range> blocks_;
};

}  // namespace reprise::server
