#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace reprise::tools {

struct Tool {
    std::string name;
    std::string description;
    std::string parameters;  ///< The text of a JSON schema. Empty allows any object.
    bool is_strict = false;  ///< Whether a keyword that cannot be enforced is refused, and not relaxed.
};

struct ToolCall {
    std::string id;  ///< Empty unless the model writes one.
    std::string name;
    std::string arguments;  ///< The text of a JSON object.

    bool operator==(const ToolCall&) const = default;
};

enum class ToolChoice : uint8_t { automatic, required, none };

/// What a request asks of the assistant's turn.
struct Expectation {
    std::vector<Tool> tools;
    ToolChoice choice = ToolChoice::automatic;  ///< To force one tool, list it alone and require a call.
    bool parallel = true;                       ///< Whether the grammar allows several calls.

    std::optional<std::string> answer_schema;  ///< The text of a JSON schema for the content.
    bool is_answer_strict = false;

    bool extracts_reasoning = true;  ///< If not, reasoning stays in the content, with its marks.

    /// Whether the model may begin to reason before a required call, or an answer that has a schema. That
    /// may take long. Reasoning that `opening` has left open goes on either way.
    bool invites_reasoning = false;

    /// The end of the prompt, from where the turn starts: the template's generation prompt and any prefill.
    /// It says whether reasoning is open or closed, and is never emitted.
    std::string opening;

    [[nodiscard]] bool allows_calls() const { return !tools.empty() && choice != ToolChoice::none; }
};

}  // namespace reprise::tools
