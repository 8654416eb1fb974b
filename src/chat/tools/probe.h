#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "chat/tools/call.h"
#include "chat/tools/format.h"

namespace reprise::tools {

/// Sentinel words that no template contains, and that none would escape or reorder.
namespace sample {
inline constexpr std::string_view kContent = "qzcontent";
inline constexpr std::string_view kReasoning = "qzreasoning";
inline constexpr std::string_view kFirstName = "qzfirst";
inline constexpr std::string_view kSecondName = "qzsecond";
}  // namespace sample

/// An assistant's message.
struct SampleTurn {
    std::string reasoning;
    std::string content;
    std::vector<ToolCall> calls;
    bool has_results = false;  ///< Whether the calls' results follow it.
};

/// Renders short conversations, to see how a template writes an assistant's turn. Nothing throws.
class Probe {
public:
    /// `chat_template` must outlive the probe.
    explicit Probe(const jinja::Template& chat_template);

    [[nodiscard]] bool lists_tools() const { return lists_tools_; }

    /// The text after the user's message in a prompt that has reasoning enabled.
    [[nodiscard]] std::string generation_prompt() const;

    /// Renders `turn` as the answer to a user, and returns the text after `header`. Absent if the template
    /// rejects it.
    [[nodiscard]] std::optional<std::string> render(const SampleTurn& turn, const Replay& replay,
                                                    std::string_view header) const;

private:
    /// The whole conversation. Without a turn, it ends with the generation prompt.
    [[nodiscard]] std::optional<std::string> conversation(const SampleTurn* turn, const Replay& replay) const;

    const jinja::Template& template_;
    bool gives_tools_ = true;
    bool lists_tools_ = false;
};

}  // namespace reprise::tools
