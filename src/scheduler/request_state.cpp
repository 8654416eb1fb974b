#include "scheduler/request_state.h"

#include <fmt/format.h>

#include <algorithm>
#include <cassert>
#include <chrono>
#include <ranges>
#include <utility>

#include "base/log.h"

namespace reprise::scheduler {
namespace {

/// During decode the draft model may lag by this many tokens. It computes them as part of its next proposal.
constexpr size_t kDraftLag = 32;

/// The table in RequestState::Stage.
[[maybe_unused]] bool is_valid_transition(RequestState::Stage from, RequestState::Stage to) {
    using enum RequestState::Stage;
    switch (to) {
        case waiting:
            return from != waiting && from != ended;
        case needs_lookup:
            return from == waiting || from == matched || from == following || from == running;
        case looking_up:
            return from == needs_lookup;
        case matched:
            return from == needs_lookup || from == looking_up;
        case following:
            return from == matched;
        case running:
            return from == matched || from == following;
        case ended:
            return from != ended;
    }
    return false;
}

}  // namespace

RequestState::RequestState(ModelContext& model_context, Request request,
                           std::shared_ptr<EventChannel> channel, std::optional<InternalRequest> internal)
    : model_context_(model_context),
      request_(std::move(request)),
      scope_{.tenant = request_.tenant,
             .adapters = model_context.adapters.resolve(request_.tenant, request_.lora),
             .salt = request_.salt},
      channel_(std::move(channel)),
      internal_(std::move(internal)),
      image_spans_(request_.prompt, request_.images),
      output_(request_, model_context.engine),
      proposer_(model_context, request_),
      prompt_length_(internal_ ? internal_->prompt_length : request_.prompt.size()),
      cache_use_(request_.use_cache && model_context.has_cache() ? CacheUse::on : CacheUse::off),
      arrival_(model_context.now()) {
    if (request_.shift_after == kWholePrompt) request_.shift_after = prompt_length_;
}

void RequestState::enter(State next) {
    assert(is_valid_transition(stage(), static_cast<Stage>(next.index())));
    if (is_running()) {
        closed_length_ = sequence().length();
        closed_cacheable_length_ = sequence().cacheable_length();
        proposer_.close(closed_length_);
        size_t& longest = model_context_.stats.longest_sequence;
        longest = std::max(longest, closed_length_);
        if (!summary_.pin_at) summary_.pin_at = sequence().pin_at();
    }
    state_ = std::move(next);
}

bool RequestState::is_decoding() const {
    return is_running() && phase_ == Phase::decode &&
           (is_replaying() || sequence().length() + 1 == request_.prompt.size());
}

bool RequestState::is_replaying() const {
    return std::holds_alternative<Replay>(std::get<Running>(state_).speculation);
}

Slot RequestState::slot_contents() const {
    const size_t count = stage() == Stage::ended ? image_spans_.round_down(closed_length_) : prompt_length_;
    // With recurrent layers, going back to the last checkpoint is worth doing ahead of the next turn too.
    const size_t on_grid = grid().round_down(count);
    const bool is_ahead = on_grid > 0 && on_grid < count && model_context_.needs_checkpoints();
    return {
        .scope = scope_,
        .tokens = std::make_shared<const Tokens>(std::from_range, TokenSpan(request_.prompt).first(count)),
        .prompt_length = std::min(count, prompt_length_),
        .images = request_.images,
        .documents = document_spans(request_, count),
        .is_uncached = !request_.use_cache,
        .awaits_prefill = stage() == Stage::ended && uses_cache() && grid().is_on() && output_.count() > 0 &&
                          (on_grid > closed_cacheable_length_ || is_ahead)};
}

void RequestState::claim(const DocumentClaim& claim) {
    if (request_.tenant != claim.tenant) return;
    const auto span = claim.part_of(request_.prompt, document_spans(request_, request_.prompt.size()));
    if (span) request_.documents.push_back(document_of(*span));
}

void RequestState::forget(const Invalidation& invalidation) {
    const auto is_covered = [&](const DocumentSpan& span) { return invalidation.overtakes(span); };
    if (std::ranges::none_of(document_spans(request_, request_.prompt.size()), is_covered)) return;
    cache_use_ = CacheUse::invalidated;
    if (is_running()) sequence().stop_caching();
    if (draft() != nullptr) draft()->stop_caching();
}

/// The last token is always computed, for its logits. An internal request needs no logits, but a capture does
/// need the checkpoint before the prompt's end.
size_t RequestState::max_cached_length() const {
    if (!internal_) return grid().round_down(request_.prompt.size() - 1);
    return grid().round_down(is_captured() && model_context_.needs_checkpoints() ? prompt_length_ - 1
                                                                                 : request_.prompt.size());
}

size_t RequestState::shareable_prefix(const RequestState& other) const {
    if (!uses_cache() || !other.uses_cache() || scope_ != other.scope_) return 0;
    size_t common = common_prefix(request_.prompt, other.request_.prompt);
    if (other.is_running()) common = std::min(common, other.sequence().cacheable_limit());
    return std::min(grid().round_down(common), max_cached_length());
}

void RequestState::admit(size_t slot) {
    assert(stage() == Stage::waiting);
    summary_.slot = slot;
    enter(NeedsLookup{});
    if (phase_ == Phase::not_started) timed_until_ = model_context_.now();
}

void RequestState::look_up(std::function<void(Callback)> done) {
    if (!uses_cache()) {
        enter(Matched{.match = {}, .ram_length = 0});
        return;
    }
    enter(LookingUp{.ram_length = resumable_in_ram()});
    auto on_match = [done = std::move(done), id = ++lookup_id_](cache::PrefixMatch match) {
        done([id, match = std::move(match)](RequestState& self) mutable {
            if (self.stage() == Stage::looking_up && self.lookup_id_ == id)
                self.finish_lookup(std::move(match));
        });
    };
    model_context_.tiers.lookup(scope_, request_.prompt, max_cached_length(),
                                grid().document_checkpoints(request_), std::move(on_match));
}

void RequestState::finish_lookup(cache::PrefixMatch match) {
    grid().trim(match);
    // Two tiles whose first token ids collide must not share those tokens' KV cells.
    if (uses_cache() && match.lookup.forks && image_spans_.cuts(match.lookup.matched))
        cache_use_ = CacheUse::off;
    enter(Matched{.match = std::move(match), .ram_length = std::get<LookingUp>(state_).ram_length});
}

size_t RequestState::resumable_in_ram() const {
    if (!uses_cache()) return 0;
    return grid().round_down(
        model_context_.tiers.ram().resumable(scope_, TokenSpan(request_.prompt).first(max_cached_length())));
}

size_t RequestState::matched_length() const {
    const auto* matched = std::get_if<Matched>(&state_);
    return (matched != nullptr ? matched->match : std::get<Following>(state_).match).prefix.length;
}

cache::PrefixMatch RequestState::take_match() {
    auto* matched = std::get_if<Matched>(&state_);
    return std::move(matched != nullptr ? matched->match : std::get<Following>(state_).match);
}

void RequestState::follow() {
    if (stage() != Stage::following) enter(Following{take_match()});
}

void RequestState::start() {
    assert(stage() == Stage::matched || stage() == Stage::following);
    const auto* matched = std::get_if<Matched>(&state_);
    if (is_idle_prefill() && matched_length() < grid().round_down(prompt_length_ - 1)) {
        enter(Ended{});  // The cache did not keep the prompt, so it would not keep the answer.
    } else if (matched != nullptr && resumable_in_ram() <= std::max(matched->ram_length, matched_length())) {
        open_sequence(take_match());
    } else {
        // Its leader, or a request that ended during the lookup, has left its work in the cache.
        enter(NeedsLookup{});
    }
}

void RequestState::start_from(RequestState& leader, size_t count) {
    cache::PrefixMatch match = take_match();
    try {
        match.prefix = leader.sequence().share(count);
    } catch (const std::exception& error) {
        log::warning("a running request's state could not be shared: {}", error.what());
        open_sequence(std::move(match));
        return;
    }
    // So that this request's draft model finds the prefix too.
    leader.proposer_.cache_state(leader.sequence().length());
    match.priority = kv::Priority::reused;
    match.source = CacheTier::ram;
    match.lookup.cached = count;
    match.lookup.held = std::max(match.lookup.held, count);
    const Tokens& known = leader.request_.prompt;
    const size_t common = common_prefix(request_.prompt, known);
    match.update_nearest(request_.prompt, common,
                         common < request_.prompt.size() ? TokenSpan(known).subspan(common) : TokenSpan());
    open_sequence(std::move(match));
}

void RequestState::open_sequence(cache::PrefixMatch match) {
    const Sequence::Setup setup{.scope = scope_,
                                .slot = slot(),
                                .prompt_length = prompt_length_,
                                .uses_cache = uses_cache(),
                                .is_captured = is_captured()};
    enter(Running{.sequence = std::make_unique<Sequence>(model_context_, request_, setup, match)});
    if (!is_idle_prefill()) proposer_.open(setup);
    if (phase_ == Phase::not_started) {
        phase_ = Phase::prefill;
        if (!internal_) report_cache_use(match);
    }
    if (sequence().length() == request_.prompt.size()) finish(FinishReason::token_limit);
}

void RequestState::report_cache_use(const cache::PrefixMatch& match) {
    const size_t cached = sequence().length();
    summary_.cached_tokens = reported_length_ = cached;
    summary_.computed_tokens = prompt_length_ - cached;
    summary_.source = match.source;
    cache::LookupResult lookup = match.lookup;
    if (grid().is_on()) {
        lookup.on_grid = grid().round_down(std::min(lookup.matched, lookup.length - 1));
        lookup.is_below_grid = max_cached_length() == 0;
    }
    lookup.reorders_tools = request_.reorders_tools;
    summary_.reason = uses_cache() ? cache::explain(lookup) : cache::MissReason::cache_off;
    summary_.matched_tokens = match.lookup.matched;
    summary_.forks = match.lookup.forks;
    summary_.continuation.assign_range(match.nearest | std::views::drop(summary_.matched_tokens));
    summary_.resumed_from_pin = match.priority == kv::Priority::pin;
    summary_.restore_ms = cached > 0 ? 1000 * model_context_.seconds_since(timed_until_) : 0;
    model_context_.stats.reused_tokens.at(std::to_underlying(summary_.source)) += cached;
    ++model_context_.stats.requests.at(std::to_underlying(summary_.reason));

    const bool shows_match = summary_.reason != cache::MissReason::hit && summary_.matched_tokens > 0;
    log::info("[prefix] cached={} of {} reason={}{} source={}{}{}", cached, prompt_length_,
              cache::name(summary_.reason),
              shows_match ? fmt::format(" matched={}", summary_.matched_tokens) : "", name(summary_.source),
              summary_.resumed_from_pin ? " pinned" : "", model_context_.log_suffix);
    if (summary_.reason == cache::MissReason::tool_order) log::info("{}", cache::kToolOrderAdvice);
    send_progress(cached);
}

void RequestState::send_progress(size_t done) {
    channel_->send(PrefillProgress{.total = prompt_length_,
                                   .cached = summary_.cached_tokens,
                                   .done = done,
                                   .slot = slot(),
                                   .reason = summary_.reason});
}

engine::DecodeInput RequestState::next_input(size_t budget) {
    // The last generated token is never computed.
    const bool has_finished = is_replaying() && output_.stop();
    engine::DecodeInput input =
        sequence().next_input(budget, request_.prompt.size() - (has_finished ? 1 : 0));
    input.wants_logits =
        sequence().length() + input.tokens.size() == request_.prompt.size() && !output_.stop();
    return input;
}

void RequestState::advance(const engine::DecodeOutput& output) {
    if (!output.is_finite) {
        fail(Error(ErrorKind::internal, engine::kNotFinite));
        return;
    }
    const bool was_prefill = phase_ == Phase::prefill;
    auto& speculation = std::get<Running>(state_).speculation;
    if (std::holds_alternative<SpeculativeBranch>(speculation)) {
        verify(std::get<SpeculativeBranch>(std::exchange(speculation, std::monostate())), output.logits);
    } else {
        process_logits(output.logits);
    }
    record_time(was_prefill);
    // Another request may resume from a checkpoint while this one still runs, and needs the MTP head's state.
    if (sequence().after_forward() && draft() != nullptr && draft()->wants_hidden_states())
        proposer_.cache_state(sequence().length());
    if (const std::optional<FinishReason> stop = output_.stop(); stop && phase_ == Phase::decode) {
        if (!is_replaying()) finish(*stop);
    } else if (request_.shift_after && request_.prompt.size() == model_context_.sequence_context()) {
        shift_context(*request_.shift_after);
    }
}

/// Handles a batch without draft tokens: reports prefill progress, and samples once all tokens are computed.
void RequestState::process_logits(std::span<const float> logits) {
    const size_t length = sequence().length();
    if (length + 1 >= request_.prompt.size()) std::get<Running>(state_).speculation = std::monostate();
    if (phase_ == Phase::prefill && !internal_ && length > reported_length_) {
        model_context_.stats.computed_tokens += length - std::exchange(reported_length_, length);
        send_progress(length);
    }
    if (length == request_.prompt.size()) {
        if (!output_.stop()) generate(logits);
        phase_ = Phase::decode;
    }
}

/// Time is recorded together with its tokens, so that the rates are right while a request still runs.
void RequestState::record_time(bool is_prefill) {
    const Time now = model_context_.now();
    const double seconds = std::chrono::duration<double>(now - std::exchange(timed_until_, now)).count();
    (is_prefill ? summary_.prompt_ms : summary_.generate_ms) += 1000 * seconds;
    SchedulerStats& stats = model_context_.stats;
    if (!internal_) (is_prefill ? stats.prompt_seconds : stats.generate_seconds) += seconds;
}

bool RequestState::waits_for_draft() const {
    const size_t length = sequence().length();
    return draft() != nullptr &&
           draft()->is_behind(length - std::min(length, phase_ == Phase::decode ? kDraftLag : 0));
}

void RequestState::begin_proposal(size_t limit, size_t requests) {
    const size_t room = model_context_.sequence_context() - request_.prompt.size();
    const bool can_draft = !is_replaying() && !output_.stop();
    proposer_.begin(can_draft ? std::min({limit, tokens_to_generate() - 1, room - 1}) : 0, requests);
}

std::optional<engine::DecodeInput> RequestState::verification_input() {
    Tokens tokens = proposer_.take();
    if (tokens.empty()) return std::nullopt;
    tokens.insert(tokens.begin(), request_.prompt.back());
    auto& branch = std::get<Running>(state_).speculation.emplace<SpeculativeBranch>(
        sequence().begin_branch(tokens.size(), SpeculativeBranch::Passes::one));
    return branch.input_for(std::move(tokens));
}

/// Samples at each position for as long as the sampled token equals the draft token. The sampler therefore
/// sees exactly the calls that it would see without speculation.
void RequestState::verify(SpeculativeBranch branch, std::span<const float> logits) {
    const size_t vocabulary = model_context_.engine.traits().vocabulary;
    const TokenSpan draft_tokens = branch.tokens().subspan(1);
    size_t accepted = 0;
    for (;; ++accepted) {
        generate(logits.subspan(accepted * vocabulary, vocabulary));
        if (output_.stop() || accepted == draft_tokens.size() ||
            draft_tokens[accepted] != request_.prompt.back())
            break;
    }
    proposer_.record_acceptance(draft_tokens.size(), accepted);
    summary_.draft_tokens += draft_tokens.size();
    summary_.accepted_tokens += accepted;
    ++model_context_.stats.proposals;
    model_context_.stats.draft_tokens += draft_tokens.size();
    model_context_.stats.accepted_tokens += accepted;
    if (!branch.accept(1 + accepted)) std::get<Running>(state_).speculation = Replay{};
}

void RequestState::generate(std::span<const float> logits) {
    const size_t context = model_context_.sequence_context();
    OutputToken token = output_.next(logits, request_.prompt.size() + 1 == context && !request_.shift_after);
    request_.prompt.push_back(token.chosen.token);
    channel_->send(std::move(token));

    SchedulerStats& stats = model_context_.stats;
    ++stats.generated_tokens;
    if (phase_ == Phase::decode) return;
    const double wait = model_context_.seconds_since(arrival_);
    stats.first_token_seconds += wait;
    ++stats.first_token_counts.at(std::ranges::lower_bound(SchedulerStats::kFirstTokenBounds, wait) -
                                  SchedulerStats::kFirstTokenBounds.begin());
}

/// The remaining tokens are prefilled as a new prompt, so that no kind of state keeps a trace of the dropped
/// ones.
void RequestState::shift_context(size_t kept) {
    sequence().cache_state();
    enter(NeedsLookup{});
    Tokens& tokens = request_.prompt;
    kept = image_spans_.round_down(std::min(kept, tokens.size() - std::min<size_t>(tokens.size(), 4)));
    const size_t end = image_spans_.round_up(kept + (tokens.size() - kept) / 2);
    tokens.erase(tokens.begin() + static_cast<ptrdiff_t>(kept), tokens.begin() + static_cast<ptrdiff_t>(end));
    image_spans_ = {tokens, request_.images};
    prompt_length_ = tokens.size();
    closed_length_ = kept;
    // A checkpoint where the kept tokens end serves the next shift.
    request_.message_starts = {kept};
    request_.loop_start.reset();
    // The remaining part of a document must still be removed when that is deleted.
    const auto shifted = [&](size_t position) { return position - std::clamp(position, kept, end) + kept; };
    for (Request::Document& document : request_.documents) {
        document.begin = shifted(document.begin);
        document.end = shifted(document.end);
    }
    std::erase_if(request_.documents, [](const auto& document) { return document.begin == document.end; });
    summary_.was_shifted = true;
}

void RequestState::finish(FinishReason stop) {
    summary_.stop = stop;
    summary_.stop_string = output_.stop_string();
    summary_.generated_tokens = output_.count();
    sequence().cache_state();
    if (internal_ && internal_->deliver) internal_->deliver(sequence().capture());
    enter(Ended{});
}

void RequestState::preempt() {
    if (is_running()) sequence().cache_state();
    restart();
}

void RequestState::restart() {
    ++preemptions_;
    enter(Waiting{});
}

void RequestState::interrupt(const Error& error) {
    if (is_running()) sequence().cache_state();
    enter(Ended{error});
}

void RequestState::fail(const Error& error) {
    log::error("a request failed: {}", error.what());
    enter(Ended{error});
}

void RequestState::send_last_event() {
    const std::optional<Error>& error = std::get<Ended>(state_).error;
    channel_->send(error ? Event(*error) : Event(std::move(summary_)));
}

}  // namespace reprise::scheduler
