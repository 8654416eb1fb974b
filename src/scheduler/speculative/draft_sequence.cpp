#include "scheduler/speculative/draft_sequence.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>
#include <vector>

#include "base/log.h"

namespace reprise::scheduler {
namespace {

/// The top token's probability within the top ten, which is what `llama-server` compares with p_min.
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
    : model_context_(model_context),
      request_(request),
      setup_(std::move(setup)),
      hidden_states_(model_context.engine.traits().hidden_size) {}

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

void DraftSequence::cache_state(size_t length) {
    if (is_mtp_head() && setup_.uses_cache) {
        prefill_to(std::min(length, hidden_states_.end()));
        while (run_batch(std::array{this}, Work::prefill, SIZE_MAX)) {
        }
    }
    if (sequence_) sequence_->cache_state();
}

void DraftSequence::add_hidden_states(size_t position, std::span<const float> states) {
    if (!sequence_) return;
    hidden_states_.replace_from(position, states);
    hidden_states_.drop_before(sequence_->length());  // The head's cache may have had more of the prompt.
}

void DraftSequence::start() {
    if (!is_in_vocabulary(request_.prompt)) return;
    if (!setup_.uses_cache) {
        open({});
        return;
    }
    is_looking_up_ = true;
    const ImageSpans images(request_.prompt, {});
    const PrefixGrid grid(model_context_.engine.traits().prefix_grid, images);
    model_context_.tiers.lookup(
        setup_.scope, request_.prompt, grid.round_down(request_.prompt.size() - 1),
        grid.document_checkpoints(request_),
        [post = model_context_.post, weak = weak_from_this()](cache::PrefixMatch match) {
            post([weak, match = std::move(match)]() mutable {
                if (const std::shared_ptr<DraftSequence> draft = weak.lock()) draft->open(std::move(match));
            });
        });
}

void DraftSequence::open(cache::PrefixMatch match) {
    is_looking_up_ = false;
    const ImageSpans images(request_.prompt, {});
    PrefixGrid(model_context_.engine.traits().prefix_grid, images).trim(match);
    guarded([&] {
        sequence_.emplace(model_context_, request_, setup_, match);
        log::info("[draft] cached={} of {} source={}", sequence_->length(), request_.prompt.size(),
                  name(match.source));
    });
}

void DraftSequence::close() {
    branch_.reset();
    sequence_.reset();
}

/// The target model's vocabulary may have a few more tokens than the draft model's.
bool DraftSequence::is_in_vocabulary(TokenSpan tokens) const {
    return std::ranges::all_of(tokens, [&](Token token) {
        return model::is_image_row(token) ? is_mtp_head()
                                          : std::cmp_less(token, model_context_.engine.traits().vocabulary);
    });
}

bool DraftSequence::is_behind(size_t length) const {
    return is_looking_up_ || (sequence_ && sequence_->length() < whole_chunks(length));
}

/// The target model may cut its chunks elsewhere, and one that is cut short would end the caching.
size_t DraftSequence::whole_chunks(size_t length) const {
    const bool is_chunked = sequence_ && sequence_->grid().is_on() && length < setup_.prompt_length;
    return is_chunked ? sequence_->grid().round_down(length) : length;
}

void DraftSequence::propose(size_t count) {
    // The target model has not computed the last token, so an MTP head takes that in its branch.
    target_length_ = request_.prompt.size() - (is_mtp_head() ? 1 : 0);
    draft_length_ = count;
}

Tokens DraftSequence::take_draft_tokens() {
    draft_length_ = 0;
    return std::exchange(draft_tokens_, {});
}

std::optional<engine::DecodeInput> DraftSequence::next_input(size_t budget) {
    if (!sequence_) return std::nullopt;
    const size_t length = sequence_->length();
    if (is_mtp_head() && draft_length_ > 0 && !branch_ && length == target_length_)
        branch_ = sequence_->begin_branch(draft_length_, SpeculativeBranch::Passes::many);
    const size_t limit = whole_chunks(target_length_);
    if (!branch_ && length >= limit) return std::nullopt;

    engine::DecodeInput input =
        branch_ ? branch_->input_for({draft_tokens_.empty() ? request_.prompt.back() : draft_tokens_.back()})
                : sequence_->next_input(budget, limit);
    if (!is_in_vocabulary(input.tokens))
        throw Error(ErrorKind::unsupported, "it lacks a token of the answer");
    if (branch_) return input;
    if (is_mtp_head()) {
        input.hidden_states = hidden_states_.take(length, input.tokens.size());
    } else {
        input.wants_logits = draft_length_ > 0 && length + input.tokens.size() == target_length_;
    }
    return input;
}

void DraftSequence::advance(const engine::DecodeOutput& output) {
    if (!output.is_finite) throw Error(ErrorKind::internal, engine::kNotFinite);
    if (!sequence_) return;
    if (!branch_) sequence_->after_forward();
    if (output.logits.empty()) return;

    const float threshold = request_.speculation.draft.min_probability;
    const bool is_confident = threshold == 0 || confidence(output.logits) >= threshold;
    if (is_confident)
        draft_tokens_.push_back(
            static_cast<Token>(std::ranges::max_element(output.logits) - output.logits.begin()));
    if (is_confident && draft_tokens_.size() < draft_length_) {
        if (!branch_) branch_ = sequence_->begin_branch(draft_length_ - 1, SpeculativeBranch::Passes::many);
        return;
    }
    // Roll back: the accepted tokens are computed again with the next sampled one, in a batch that is needed
    // anyway.
    if (branch_) branch_->accept(0);
    branch_.reset();
    draft_length_ = 0;
}

bool DraftSequence::run_batch(std::span<DraftSequence* const> drafts, Work work, size_t budget) {
    if (drafts.empty()) return false;
    engine::Engine& engine = drafts.front()->model_context_.engine;
    budget = std::min(budget, engine.traits().batch);
    std::vector<DraftSequence*> members;
    std::vector<engine::DecodeInput> inputs;
    for (DraftSequence* draft : drafts) {
        if (budget == 0 || (draft->draft_length_ > 0) != (work == Work::propose)) continue;
        draft->guarded([&] {
            const std::optional<engine::DecodeInput> input = draft->next_input(budget);
            if (!input) return;
            budget -= std::min(budget, inputs.emplace_back(*input).tokens.size());
            members.push_back(draft);
        });
    }
    if (inputs.empty()) return false;

    std::vector<engine::DecodeOutput> outputs;
    try {
        outputs = engine.decode(inputs);
    } catch (const std::exception& error) {
        log::warning("the running requests go on without the draft model, which failed: {}", error.what());
        for (DraftSequence* draft : drafts) draft->close();
        return true;
    }
    for (size_t i = 0; i < members.size(); ++i) members[i]->guarded([&] { members[i]->advance(outputs[i]); });
    return true;
}

}  // namespace reprise::scheduler
