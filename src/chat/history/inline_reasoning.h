#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "chat/jinja/text.h"
#include "chat/tools/format.h"

namespace reprise::chat {

/// Handles the markers of reasoning in the text of an earlier answer. Some templates refuse them, and others
/// drop all that stands before one.
class InlineReasoning {
public:
    struct Divided {
        std::string reasoning;
        std::string content;
    };

    /// `is_expected` says that this client's answers have their reasoning in the content.
    InlineReasoning(const tools::Format& format, bool is_expected);

    /// Whether `content` starts with reasoning, and does not merely quote a marker.
    [[nodiscard]] bool opens(std::string_view content) const;

    /// Parses an answer that opens() with reasoning, as its reply would have been.
    [[nodiscard]] Divided divide(std::string_view content) const;

    /// Hides the markers in `text` from the template, by a character inside each that has `tag`. The caller
    /// removes those from the prompt.
    [[nodiscard]] jinja::Text hide_markers(jinja::Text text, uint32_t tag) const;

private:
    tools::Format format_;
    bool is_expected_;
    // Both are empty if the format has no reasoning.
    std::string open_;
    std::string close_;
    std::string first_marker_;  ///< Of `open_`.
};

}  // namespace reprise::chat
