#pragma once

#include <llama-cpp.h>

#include <optional>
#include <string>

#include "sampling/params.h"
#include "sampling/grammar_triggers.h"
#include "model/vocabulary/vocabulary.h"

namespace reprise::engine {

/// Holds one answer to a grammar.
class Constraint {
public:
    /// Throws an Error that says what is wrong with the grammar. `vocabulary` must outlive this.
    Constraint(const Grammar& grammar, const Vocabulary& vocabulary);

    /// Gives minus infinity to the candidates that cannot come next.
    void mask(llama_token_data_array& candidates) const;

    [[nodiscard]] bool allows(Token token) const;

    /// Moves past a token that is allowed. Returns false if the grammar cannot be followed from there, and
    /// then nothing more may be called: the library would abort.
    [[nodiscard]] bool accept(Token token);

private:
    void start_at(const Triggers::Match& match);

    const Vocabulary& vocabulary_;
    std::string text_;
    bool is_plain_text_;
    llama_sampler_ptr matcher_;
    std::optional<Triggers> triggers_;  ///< While a lazy grammar waits.
    std::string unfinished_;  ///< The bytes so far of a character that the next token must continue.
};

}  // namespace reprise::engine
