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
    /// If true, a keyword that cannot be enforced is refused rather than relaxed.
    bool is_strict = false;
};

struct ToolCall {
    std::string id;  ///< Empty unless the model writes one.
    std::string name;
    std::string arguments;  ///< The text of a JSON object.

    bool operator==(const ToolCall&) const = default;
};

enum class ToolChoice : uint8_t { automatic, required, none };

/// A request's options for the assistant's turn: its tools, its answer schema and its reasoning.
struct TurnOptions {
    std::vector<Tool> tools;
    ToolChoice choice = ToolChoice::automatic;  ///< To force one tool, list it alone and require a call.
    bool parallel = true;                       ///< Whether the grammar allows several calls.

    std::optional<std::string> answer_schema;  ///< The text of a JSON schema for the content.
    bool is_answer_strict = false;

    bool extracts_reasoning = true;  ///< If false, reasoning stays in the content, with its markers.

    /// Whether the model may open a reasoning block before a required call or an answer with a schema. A
    /// block that `opening` has left open continues either way.
    bool allows_reasoning = true;

    /// The part of the assistant's turn that is already in the prompt: the template's generation prompt and
    /// any assistant prefill. It shows whether reasoning is open or closed, and is never emitted.
    std::string opening;

    [[nodiscard]] bool allows_calls() const { return !tools.empty() && choice != ToolChoice::none; }
};

}  // namespace reprise::tools
