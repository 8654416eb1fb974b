#pragma once

#include <llama-cpp.h>

#include <optional>
#include <string>

#include "model/vocabulary/vocabulary.h"
#include "sampling/grammar_triggers.h"
#include "sampling/params.h"

namespace reprise::sampling {

/// Holds one answer to a grammar.
class GrammarSampler {
public:
    /// Throws an Error that says what is wrong with the grammar. `vocabulary` must outlive this.
    GrammarSampler(const Grammar& grammar, const model::Vocabulary& vocabulary);

    /// Gives minus infinity to the candidates that cannot come next.
    void mask(llama_token_data_array& candidates) const;

    [[nodiscard]] bool allows(Token token) const;

    /// Moves past a token that is allowed. Returns false if the grammar cannot be followed from there, and
    /// then nothing more may be called: llama.cpp would abort.
    [[nodiscard]] bool accept(Token token);

private:
    void start_at(const GrammarTriggers::Match& match);

    const model::Vocabulary& vocabulary_;
    std::string text_;
    bool is_plain_text_;
    llama_sampler_ptr matcher_;
    std::optional<GrammarTriggers> triggers_;  ///< While a lazy grammar waits.
    std::string unfinished_;  ///< The bytes so far of a character that the next token must continue.
};

}  // namespace reprise::sampling
