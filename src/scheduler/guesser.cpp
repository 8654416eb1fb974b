#include "scheduler/guesser.h"

#include <algorithm>
#include <utility>

#include "scheduler/lookup.h"

namespace reprise::scheduler {

void Guesser::open(const Sequence::Setup& setup) {
    const Drafting& drafting = request_.speculation.draft;
    if (!workplace_.draft || !drafting.is_on || drafting.most == 0) return;
    // Adapters are the model's alone, so all sets share the draft's state.
    draft_ = std::make_shared<Draft>(
        *workplace_.draft, request_,
        Sequence::Setup{.scope = {.tenant = setup.scope.tenant, .salt = setup.scope.salt},
                        .slot = setup.slot,
                        .prompt_length = setup.prompt_length,
                        .uses_cache = setup.uses_cache && workplace_.draft->has_cache()});
    draft_->start();
}

void Guesser::keep_all() {
    if (draft_ && draft_->sequence() != nullptr) draft_->sequence()->keep_all();
}

void Guesser::close() {
    keep_all();
    draft_.reset();
}

void Guesser::begin(size_t limit) {
    looked_up_.clear();
    if (limit == 0) return;
    for (const Lookup& lookup : request_.speculation.lookups) {
        if (!lookup.is_on) continue;
        looked_up_ =
            look_up(request_.prompt, lookup, std::min({std::max(reach_, lookup.least), lookup.most, limit}));
        if (!looked_up_.empty()) return;
    }
    const Drafting& drafting = request_.speculation.draft;
    if (draft_ && limit >= std::min(drafting.least, drafting.most))
        draft_->guess(std::min(drafting.most, limit));
}

Tokens Guesser::take() {
    Tokens guess = looked_up_;
    if (guess.empty() && draft_) {
        guess = draft_->take_guess();
        const Drafting& drafting = request_.speculation.draft;
        if (guess.size() < std::min(drafting.least, drafting.most)) return {};
    }
    const engine::Engine& engine = workplace_.engine;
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
void Guesser::learn(size_t guessed, size_t right) {
    if (looked_up_.empty()) return;
    reach_ = right == guessed ? std::max(reach_, 2 * guessed) : (guessed + right) / 2;
}

}  // namespace reprise::scheduler
