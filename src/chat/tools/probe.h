#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "chat/tools/call.h"
#include "chat/tools/format.h"

namespace reprise::tools {

/// Words that no template has, and that none would escape or reorder.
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

    /// What follows a user's words in a prompt that invites reasoning.
    [[nodiscard]] std::string generation_prompt() const;

    /// What follows `header` when the turn answers a user. Absent if the template refuses.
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
