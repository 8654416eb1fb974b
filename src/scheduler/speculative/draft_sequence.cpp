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

DraftSequence::DraftSequence(ModelContext& model_context, const Request& request, Sequence::Setup setup)
    : model_context_(model_context), request_(request), setup_(std::move(setup)) {}

template <class Step>
void DraftSequence::guarded(const Step& step) {
    try {
        step();
    } catch (const std::exception& error) {
        log::warning("a request goes on without the draft model, which failed: {}", error.what());
        close();
    }
}

void DraftSequence::stop_caching() {
    setup_.uses_cache = false;
    if (sequence_) sequence_->stop_caching();
}

void DraftSequence::start() {
    if (!knows(request_.prompt)) return;
    if (!setup_.uses_cache) {
        open({});
        return;
    }
    is_searching_ = true;
    model_context_.tiers.lookup(
        setup_.scope, request_.prompt, request_.prompt.size() - 1, document_ends(request_),
        [post = model_context_.post, weak = weak_from_this()](cache::PrefixMatch found) {
            post([weak, found = std::move(found)]() mutable {
                if (const std::shared_ptr<DraftSequence> draft = weak.lock()) draft->open(std::move(found));
            });
        });
}

void DraftSequence::open(cache::PrefixMatch found) {
    is_searching_ = false;
    guarded([&] {
        sequence_.emplace(model_context_, request_, setup_, found);
        log::info("[draft] cached={} of {} source={}", sequence_->length(), request_.prompt.size(),
                  name(found.source));
    });
}

void DraftSequence::close() {
    branch_.reset();
    sequence_.reset();
}

/// The model's vocabulary may have a few tokens more.
bool DraftSequence::knows(TokenSpan tokens) const {
    return std::ranges::all_of(tokens, [&](Token token) {
        return token >= 0 && std::cmp_less(token, model_context_.engine.traits().vocabulary);
    });
}

bool DraftSequence::is_short_of(size_t length) const {
    return is_searching_ || (sequence_ && sequence_->length() < length);
}

void DraftSequence::guess(size_t count) {
    goal_ = request_.prompt.size();
    wanted_ = count;
}

Tokens DraftSequence::take_guess() {
    wanted_ = 0;
    return std::exchange(guess_, {});
}

std::optional<engine::DecodeInput> DraftSequence::next_run(size_t room) {
    if (branch_) return branch_->run({guess_.back()});
    if (!sequence_ || sequence_->length() >= goal_) return std::nullopt;
    engine::DecodeInput run = sequence_->next_run(room, goal_);
    if (!knows(run.tokens)) throw Error(ErrorKind::unsupported, "it lacks a token of the answer");
    run.wants_logits = wanted_ > 0 && sequence_->length() + run.tokens.size() == goal_;
    return run;
}

void DraftSequence::advance(const engine::DecodeOutput& output) {
    if (!output.is_sound) throw Error(ErrorKind::internal, engine::kNotFinite);
    if (!sequence_) return;
    if (!branch_) sequence_->after_run();
    if (wanted_ == 0 || sequence_->length() < goal_) return;

    const float least = request_.speculation.draft.min_probability;
    const bool is_sure = least == 0 || confidence(output.logits) >= least;
    if (is_sure)
        guess_.push_back(static_cast<Token>(std::ranges::max_element(output.logits) - output.logits.begin()));
    if (is_sure && guess_.size() < wanted_) {
        if (!branch_) branch_ = sequence_->begin_branch(wanted_ - 1, SpeculativeBranch::Runs::many);
        return;
    }
    // What the model accepts is read again with its next token, in a run that is due anyway.
    if (branch_) branch_->keep(0);
    branch_.reset();
    wanted_ = 0;
}

bool DraftSequence::run_batch(std::span<DraftSequence* const> drafts, Work work, size_t room) {
    if (drafts.empty()) return false;
    engine::Engine& engine = drafts.front()->model_context_.engine;
    room = std::min(room, engine.traits().batch);
    std::vector<DraftSequence*> members;
    std::vector<engine::DecodeInput> runs;
    for (DraftSequence* draft : drafts) {
        if (room == 0 || (draft->wanted_ > 0) != (work == Work::guessing)) continue;
        draft->guarded([&] {
            const std::optional<engine::DecodeInput> run = draft->next_run(room);
            if (!run) return;
            room -= runs.emplace_back(*run).tokens.size();
            members.push_back(draft);
        });
    }
    if (runs.empty()) return false;

    std::vector<engine::DecodeOutput> outputs;
    try {
        outputs = engine.decode(runs);
    } catch (const std::exception& error) {
        log::warning("the running requests go on without the draft model, which failed: {}", error.what());
        for (DraftSequence* draft : drafts) draft->close();
        return true;
    }
    for (size_t i = 0; i < members.size(); ++i) members[i]->guarded([&] { members[i]->advance(outputs[i]); });
    return true;
}

}  // namespace reprise::scheduler
