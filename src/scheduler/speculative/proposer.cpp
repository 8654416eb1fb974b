#include "scheduler/speculative/proposer.h"

#include <algorithm>
#include <utility>

#include "scheduler/speculative/ngram_proposer.h"

namespace reprise::scheduler {

void Proposer::open(const Sequence::Setup& setup) {
    const DraftModelOptions& drafting = request_.speculation.draft;
    if (!model_context_.draft || !drafting.is_on || drafting.most == 0) return;
    // Adapters are the model's alone, so all sets share the draft's state.
    draft_ = std::make_shared<DraftSequence>(
        *model_context_.draft, request_,
        Sequence::Setup{.scope = {.tenant = setup.scope.tenant, .salt = setup.scope.salt},
                        .slot = setup.slot,
                        .prompt_length = setup.prompt_length,
                        .uses_cache = setup.uses_cache && model_context_.draft->has_cache()});
    draft_->start();
}

void Proposer::keep_all() {
    if (draft_ && draft_->sequence() != nullptr) draft_->sequence()->keep_all();
}

void Proposer::close() {
    keep_all();
    draft_.reset();
}

void Proposer::begin(size_t limit) {
    looked_up_.clear();
    if (limit == 0) return;
    for (const NgramOptions& lookup : request_.speculation.lookups) {
        if (!lookup.is_on) continue;
        looked_up_ =
            look_up(request_.prompt, lookup, std::min({std::max(reach_, lookup.least), lookup.most, limit}));
        if (!looked_up_.empty()) break;
    }
    if (is_trusted() && !looked_up_.empty()) return;
    if (!looked_up_.empty()) unsent_ = Forecast{.index = request_.prompt.size(), .token = looked_up_.front()};
    looked_up_.clear();
    const DraftModelOptions& drafting = request_.speculation.draft;
    if (draft_ && limit >= std::min(drafting.least, drafting.most))
        draft_->guess(std::min(drafting.most, limit));
}

bool Proposer::is_trusted() {
    if (unsent_ && unsent_->index < request_.prompt.size()) {
        come_true_ = request_.prompt[unsent_->index] == unsent_->token ? come_true_ + 1 : 0;
        unsent_.reset();
    }
    return come_true_ >= doubt_;
}

Tokens Proposer::take() {
    Tokens guess = looked_up_;
    if (guess.empty() && draft_) {
        guess = draft_->take_guess();
        const DraftModelOptions& drafting = request_.speculation.draft;
        if (guess.size() < std::min(drafting.least, drafting.most)) return {};
    }
    const engine::Engine& engine = model_context_.engine;
    guess.erase(std::ranges::find_if(guess,
                                     [&](Token token) {
                                         return token < 0 ||
                                                std::cmp_greater_equal(token, engine.traits().vocabulary) ||
                                                engine.ends_generation(token);
                                     }),
                guess.end());
    return guess;
}

/// On a CPU each wrong token costs a good part of a right one, so long guesses have to be earned.
void Proposer::learn(size_t guessed, size_t right) {
    if (looked_up_.empty()) return;
    reach_ = right == guessed ? std::max(reach_, 2 * guessed) : (guessed + right) / 2;
    constexpr size_t kMaxDoubt = 8;
    if (right == 0) doubt_ = std::min(doubt_ + 1, kMaxDoubt);
    if (right > 2) doubt_ = 0;
    if (right < guessed) come_true_ = 0;
}

}  // namespace reprise::scheduler
