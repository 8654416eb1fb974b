#pragma once

#include <memory>
#include <random>
#include <string>
#include <string_view>

#include "chat/tools/constraint.h"

struct llama_grammar;

namespace reprise::tools {

/// Matches a constraint with the engine that samples by it, a character at a time.
class Matcher {
public:
    /// Throws unless the server would take the grammar.
    explicit Matcher(ToolGrammar constraint);

    /// Whether a model may write `text`, and then stop.
    [[nodiscard]] bool allows(std::string_view text) const;

    /// Whether some word of `text` makes a lazy grammar hold.
    [[nodiscard]] bool is_triggered_by(std::string_view text) const;

    /// What a model writes that picks any allowed character of `alphabet`. Empty if it does not come to an
    /// end.
    [[nodiscard]] std::string wander(std::mt19937& random, std::string_view alphabet) const;

private:
    [[nodiscard]] size_t start_in(std::string_view text) const;

    ToolGrammar constraint_;
    std::shared_ptr<llama_grammar> grammar_;
};

}  // namespace reprise::tools
