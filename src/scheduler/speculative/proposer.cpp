#include "scheduler/speculative/proposer.h"

#include <algorithm>
#include <utility>

namespace reprise::scheduler {

void Proposer::open(const Sequence::Setup& setup) {
    const DraftModelOptions& options = request_.speculation.draft;
    if (!model_context_.draft || !options.is_on || options.max_tokens == 0) return;
    // Adapters apply only to the target model, so all adapter sets share the draft model's state.
    draft_ = std::make_shared<DraftSequence>(
        *model_context_.draft, request_,
        Sequence::Setup{.scope = {.tenant = setup.scope.tenant, .salt = setup.scope.salt},
                        .slot = setup.slot,
                        .prompt_length = setup.prompt_length,
                        .uses_cache = setup.uses_cache && model_context_.draft->has_cache()});
    draft_->start();
}

void Proposer::cache_state() {
    if (draft_ && draft_->sequence() != nullptr) draft_->sequence()->cache_state();
}

void Proposer::close() {
    cache_state();
    draft_.reset();
}

void Proposer::begin(size_t limit) {
    ngram_draft_.clear();
    if (limit == 0) return;
    ngram_draft_ = ngram_.propose(request_.prompt, request_.speculation.ngram_variants, limit);
    if (!ngram_draft_.empty()) return;
    const DraftModelOptions& options = request_.speculation.draft;
    if (draft_ && limit >= std::min(options.min_tokens, options.max_tokens))
        draft_->propose(std::min(options.max_tokens, limit));
}

Tokens Proposer::take() {
    Tokens tokens = ngram_draft_;
    if (tokens.empty() && draft_) {
        tokens = draft_->take_draft_tokens();
        const DraftModelOptions& options = request_.speculation.draft;
        if (tokens.size() < std::min(options.min_tokens, options.max_tokens)) return {};
    }
    const engine::Engine& engine = model_context_.engine;
    tokens.erase(std::ranges::find_if(tokens,
                                      [&](Token token) {
                                          return token < 0 ||
                                                 std::cmp_greater_equal(token, engine.traits().vocabulary) ||
                                                 engine.ends_generation(token);
                                      }),
                 tokens.end());
    return tokens;
}

void Proposer::record_acceptance(size_t proposed, size_t accepted) {
    if (!ngram_draft_.empty()) ngram_.record_acceptance(proposed, accepted);
}

}  // namespace reprise::scheduler
