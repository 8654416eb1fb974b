#pragma once

#include <cstddef>
#include <random>
#include <string>

#include "base/token.h"
#include "model/vocabulary/vocabulary.h"

namespace reprise::check {

/// An endless English text, which is the same in every run. The trials read prose because a trained model
/// magnifies rounding on random tokens.
class Prose {  // NOLINT(bugprone-random-generator-seed)
public:
    /// The next `count` tokens, to continue a prompt. A model that cannot spell them gets arbitrary ones.
    Tokens next(const model::Vocabulary& vocabulary, size_t count);

    /// The same, beginning with a BOS if the model wants one.
    Tokens opening(const model::Vocabulary& vocabulary, size_t count);

private:
    std::string next_sentence();

    std::minstd_rand random_;
};

}  // namespace reprise::check
