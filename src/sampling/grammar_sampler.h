#pragma once

#include <llama-cpp.h>

#include <optional>
#include <string>

#include "model/vocabulary/vocabulary.h"
#include "sampling/grammar_triggers.h"
#include "sampling/params.h"

namespace reprise::sampling {

/// Constrains one answer to a grammar.
class GrammarSampler {
public:
    /// Throws an Error that says what is wrong with the grammar. `vocabulary` must outlive this.
    GrammarSampler(const Grammar& grammar, const ReasoningBudget& reasoning,
                   const model::Vocabulary& vocabulary);

    /// Sets the logits of the candidates that cannot come next to minus infinity.
    void mask(llama_token_data_array& candidates) const;

    [[nodiscard]] bool allows(Token token) const;

    /// Advances by an allowed token. Returns false if the grammar cannot continue from there. Nothing more
    /// may then be called, as llama.cpp would abort.
    [[nodiscard]] bool accept(Token token);

private:
    void start_at(const GrammarTriggers::Match& match);

    const model::Vocabulary& vocabulary_;
    std::string text_;
    bool is_plain_text_;
    llama_sampler_ptr matcher_;
    std::optional<GrammarTriggers> triggers_;  ///< Set until a lazy grammar is triggered.
    std::string unfinished_;  ///< An incomplete UTF-8 character that the next token must continue.
};

}  // namespace reprise::sampling
