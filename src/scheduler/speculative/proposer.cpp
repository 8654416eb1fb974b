#include "scheduler/speculative/proposer.h"

#include <algorithm>
#include <utility>

namespace reprise::scheduler {

void Proposer::open(const Sequence::Setup& setup) {
    if (!model_context_.draft) return;
    const bool uses_cache = setup.uses_cache && model_context_.draft->has_cache();
    // An MTP head cannot catch up with cached tokens later, so it follows every request that caches any.
    const bool is_needed_later = uses_cache && model_context_.draft->engine.traits().is_mtp_head;
    if (!is_needed_later && (!wants_drafts() || setup.is_captured)) return;
    draft_ = std::make_shared<DraftSequence>(*model_context_.draft, request_,
                                             Sequence::Setup{.scope = model_context_.draft_scope(setup.scope),
                                                             .slot = setup.slot,
                                                             .prompt_length = setup.prompt_length,
                                                             .uses_cache = uses_cache});
    draft_->start();
}

bool Proposer::wants_drafts() const {
    return request_.speculation.draft.is_on && request_.speculation.draft.max_tokens > 0;
}

void Proposer::cache_state(size_t length) {
    if (draft_) draft_->cache_state(length);
}

void Proposer::close(size_t length) {
    cache_state(length);
    draft_.reset();
}

double Proposer::price(size_t requests) const {
    const engine::EngineTraits& traits = model_context_.engine.traits();
    // Drafts may depend on the clock only where the logits do not depend on the drafts.
    if (!traits.exact || !request_.speculation.is_automatic()) return DraftPrice::kUsual;
    const double price = model_context_.draft_price.of(requests);
    // Without a rewind by token, what was accepted of a draft that ends early is computed again.
    return traits.rewinds_by_token ? price : 2 * price;
}

void Proposer::begin(size_t limit, size_t requests) {
    ngram_draft_.clear();
    if (limit == 0) return;
    ngram_draft_ =
        ngram_.propose(request_.prompt, request_.speculation.ngram_variants, limit, price(requests));
    if (!ngram_draft_.empty()) return;
    const DraftModelOptions& options = request_.speculation.draft;
    if (draft_ && wants_drafts() && limit >= std::min(options.min_tokens, options.max_tokens))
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
