#include "scheduler/speculative/draft_sequence.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>
#include <vector>

#include "base/log.h"

namespace reprise::scheduler {
namespace {

/// The likeliest token's share among the ten likeliest, which is what `llama-server` holds p_min against.
float confidence(std::span<const float> logits) {
    std::array<float, 10> likeliest{};
    const std::span top(likeliest.begin(),
                        std::ranges::partial_sort_copy(logits, likeliest, std::greater()).out);
    float total = 0;
    for (const float logit : top) total += std::exp(logit - top.front());
    return 1 / total;
}

}  // namespace

Draft::Draft(Workplace& workplace, const Request& request, Sequence::Setup setup)
    : workplace_(workplace), request_(request), setup_(std::move(setup)) {}

template <class Step>
void Draft::guarded(const Step& step) {
    try {
        step();
    } catch (const std::exception& error) {
        log::warning("a request goes on without the draft model, which failed: {}", error.what());
        close();
    }
}

void Draft::stop_caching() {
    setup_.uses_cache = false;
    if (sequence_) sequence_->stop_caching();
}

void Draft::start() {
    if (!knows(request_.prompt)) return;
    if (!setup_.uses_cache) {
        open({});
        return;
    }
    is_searching_ = true;
    workplace_.tiers.search(setup_.scope, request_, request_.prompt.size() - 1,
                            [post = workplace_.post, weak = weak_from_this()](Resumption found) {
                                post([weak, found = std::move(found)]() mutable {
                                    if (const std::shared_ptr<Draft> draft = weak.lock())
                                        draft->open(std::move(found));
                                });
                            });
}

void Draft::open(Resumption found) {
    is_searching_ = false;
    guarded([&] {
        sequence_.emplace(workplace_, request_, setup_, found);
        log::info("[draft] cached={} of {} source={}", sequence_->length(), request_.prompt.size(),
                  name(found.source));
    });
}

void Draft::close() {
    trial_.reset();
    sequence_.reset();
}

/// The model's vocabulary may have a few tokens more.
bool Draft::knows(TokenSpan tokens) const {
    return std::ranges::all_of(tokens, [&](Token token) {
        return token >= 0 && std::cmp_less(token, workplace_.engine.traits().vocabulary);
    });
}

bool Draft::is_short_of(size_t length) const {
    return is_searching_ || (sequence_ && sequence_->length() < length);
}

void Draft::guess(size_t count) {
    goal_ = request_.prompt.size();
    wanted_ = count;
}

Tokens Draft::take_guess() {
    wanted_ = 0;
    return std::exchange(guess_, {});
}

std::optional<engine::Run> Draft::next_run(size_t room) {
    if (trial_) return trial_->run({guess_.back()});
    if (!sequence_ || sequence_->length() >= goal_) return std::nullopt;
    engine::Run run = sequence_->next_run(room, goal_);
    if (!knows(run.tokens)) throw Error(Fault::unsupported, "it lacks a token of the answer");
    run.wants_logits = wanted_ > 0 && sequence_->length() + run.tokens.size() == goal_;
    return run;
}

void Draft::advance(const engine::Outcome& outcome) {
    if (!outcome.is_sound) throw Error(Fault::internal, engine::kNotFinite);
    if (!sequence_) return;
    if (!trial_) sequence_->after_run();
    if (wanted_ == 0 || sequence_->length() < goal_) return;

    const float least = request_.speculation.draft.min_probability;
    const bool is_sure = least == 0 || confidence(outcome.logits) >= least;
    if (is_sure)
        guess_.push_back(
            static_cast<Token>(std::ranges::max_element(outcome.logits) - outcome.logits.begin()));
    if (is_sure && guess_.size() < wanted_) {
        if (!trial_) trial_ = sequence_->begin_trial(wanted_ - 1, Trial::Runs::many);
        return;
    }
    // What the model accepts is read again with its next token, in a run that is due anyway.
    if (trial_) trial_->keep(0);
    trial_.reset();
    wanted_ = 0;
}

bool Draft::run_batch(std::span<Draft* const> drafts, Work work, size_t room) {
    if (drafts.empty()) return false;
    engine::Engine& engine = drafts.front()->workplace_.engine;
    room = std::min(room, engine.traits().batch);
    std::vector<Draft*> members;
    std::vector<engine::Run> runs;
    for (Draft* draft : drafts) {
        if (room == 0 || (draft->wanted_ > 0) != (work == Work::guessing)) continue;
        draft->guarded([&] {
            const std::optional<engine::Run> run = draft->next_run(room);
            if (!run) return;
            room -= runs.emplace_back(*run).tokens.size();
            members.push_back(draft);
        });
    }
    if (runs.empty()) return false;

    std::vector<engine::Outcome> outcomes;
    try {
        outcomes = engine.decode(runs);
    } catch (const std::exception& error) {
        log::warning("the running requests go on without the draft model, which failed: {}", error.what());
        for (Draft* draft : drafts) draft->close();
        return true;
    }
    for (size_t i = 0; i < members.size(); ++i)
        members[i]->guarded([&] { members[i]->advance(outcomes[i]); });
    return true;
}

}  // namespace reprise::scheduler
