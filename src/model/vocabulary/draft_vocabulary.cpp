#include "model/vocabulary/draft_vocabulary.h"

#include <fmt/format.h>
#include <llama.h>

#include <algorithm>
#include <string_view>
#include <utility>

#include "base/error.h"

namespace reprise::model {

void require_same_vocabulary(const Model& model, const Model& draft) {
    constexpr size_t kMaxPadding = 128;
    constexpr Token kFirstCompared = 5;  // Fine-tunes rename the control tokens before it.
    const auto refuse = [&](std::string_view difference) {
        throw Error(
            ErrorKind::invalid,
            fmt::format("the draft model {} has another vocabulary than the model ({}): choose a smaller "
                        "model of the same family, or --spec-type ngram-simple, which needs none",
                        draft.path().string(), difference));
    };
    const Vocabulary& ours = model.vocabulary();
    const Vocabulary& theirs = draft.vocabulary();
    const size_t common = std::min(ours.size(), theirs.size());
    if (ours.type() != theirs.type()) refuse("its tokenizer is of another kind");
    if (std::max(ours.size(), theirs.size()) - common > kMaxPadding)
        refuse(fmt::format("{} tokens, not {}", theirs.size(), ours.size()));
    for (Token token = kFirstCompared; std::cmp_less(token, common); ++token) {
        const std::string_view wanted = llama_vocab_get_text(ours.handle(), token);
        const std::string_view found = llama_vocab_get_text(theirs.handle(), token);
        if (found != wanted) refuse(fmt::format("its token {} is {:?}, not {:?}", token, found, wanted));
    }
}

}  // namespace reprise::model
