#include "scheduler/request_state.h"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <ranges>
#include <utility>

#include "base/log.h"

namespace reprise::scheduler {
namespace {

/// While it guesses, a draft may be this far behind. It reads those tokens on the way to its next guess.
constexpr size_t kDraftLag = 32;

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
      uses_cache_(request_.use_cache && model_context.has_cache()),
      arrival_(model_context.now()) {
    if (request_.shift_after == kWholePrompt) request_.shift_after = prompt_length_;
}

bool RequestState::is_decoding() const {
    return is_running() && has_read_ && (is_replaying_ || sequence_->length() + 1 == request_.prompt.size());
}

Slot RequestState::slot_contents() const {
    const size_t count = stage_ == Stage::ended ? image_spans_.round_down(closed_length_) : prompt_length_;
    return {
        .scope = scope_,
        .tokens = std::make_shared<const Tokens>(std::from_range, TokenSpan(request_.prompt).first(count)),
        .prompt_length = std::min(count, prompt_length_),
        .images = request_.images,
        .documents = document_spans(request_, count),
        .is_uncached = !request_.use_cache};
}

void RequestState::claim(const DocumentClaim& claim) {
    if (request_.tenant != claim.tenant) return;
    const auto span = claim.part_of(request_.prompt, document_spans(request_, request_.prompt.size()));
    if (span) request_.documents.push_back(document_of(*span));
}

void RequestState::forget(const Invalidation& invalidation) {
    const auto is_covered = [&](const DocumentSpan& span) { return invalidation.overtakes(span); };
    if (std::ranges::none_of(document_spans(request_, request_.prompt.size()), is_covered)) return;
    is_retired_ = true;
    uses_cache_ = false;
    if (sequence_) sequence_->stop_caching();
    if (draft() != nullptr) draft()->stop_caching();
}

/// The last token is computed for its logits. An errand needs none, but it does need the checkpoint before
/// the prompt's end.
size_t RequestState::max_cached_length() const {
    if (!internal_) return image_spans_.round_down(request_.prompt.size() - 1);
    return model_context_.needs_checkpoints() ? image_spans_.round_down(prompt_length_ - 1)
                                              : request_.prompt.size();
}

size_t RequestState::shareable_prefix(const RequestState& other) const {
    if (!uses_cache_ || !other.uses_cache_ || scope_ != other.scope_) return 0;
    return std::min(image_spans_.round_down(common_prefix(request_.prompt, other.request_.prompt)),
                    max_cached_length());
}

void RequestState::admit(size_t slot) {
    summary_.slot = slot;
    stage_ = Stage::needs_search;
    if (!has_started_) timed_until_ = model_context_.now();
}

void RequestState::look_up(std::function<void(Callback)> done) {
    is_following_ = false;
    stage_ = uses_cache_ ? Stage::searching : Stage::found;
    if (!uses_cache_) return;
    in_ram_at_search_ = resumable_in_ram();
    model_context_.tiers.lookup(scope_, request_.prompt, max_cached_length(), document_ends(request_),
                                [done = std::move(done), look_up = ++searches_](cache::PrefixMatch found) {
                                    done([look_up, found = std::move(found)](RequestState& task) mutable {
                                        if (task.stage_ != Stage::searching || task.searches_ != look_up)
                                            return;
                                        task.accept(std::move(found));
                                    });
                                });
}

void RequestState::accept(cache::PrefixMatch found) {
    // Eviction can leave the start of a tile.
    found.lookup.cached = found.prefix.length = image_spans_.round_down(found.prefix.length);
    if (found.prefix.length == 0) found.source = CacheTier::none;
    // Two tiles whose first ids are equal by chance must not share that id's cell in the cache.
    if (found.lookup.forks && image_spans_.cuts(found.lookup.matched)) uses_cache_ = false;
    found_ = std::move(found);
    stage_ = Stage::found;
}

size_t RequestState::resumable_in_ram() const {
    if (!uses_cache_) return 0;
    return model_context_.tiers.ram().resumable(scope_,
                                                TokenSpan(request_.prompt).first(max_cached_length()));
}

void RequestState::start() {
    if (!is_following_ && resumable_in_ram() <= std::max(in_ram_at_search_, matched_length())) {
        open_sequence();
        return;
    }
    // Its leader, or a task that ended during the search, has left its work in the cache.
    found_ = {};
    stage_ = Stage::needs_search;
}

void RequestState::start_from(RequestState& leader, size_t count) {
    try {
        found_.prefix = leader.sequence().share(count);
    } catch (const std::exception& error) {
        log::warning("a running request's state could not be shared: {}", error.what());
        open_sequence();
        return;
    }
    leader.proposer_.cache_state();  // For our draft to find.
    found_.priority = kv::Priority::reused;
    found_.source = CacheTier::ram;
    found_.lookup.cached = count;
    found_.lookup.held = std::max(found_.lookup.held, count);
    const Tokens& known = leader.request_.prompt;
    const size_t matched = common_prefix(request_.prompt, known);
    found_.update_nearest(request_.prompt, matched,
                          matched < request_.prompt.size() ? TokenSpan(known).subspan(matched) : TokenSpan());
    open_sequence();
}

void RequestState::open_sequence() {
    cache::PrefixMatch prefix_match = std::exchange(found_, {});
    const Sequence::Setup setup{.scope = scope_,
                                .slot = slot(),
                                .prompt_length = prompt_length_,
                                .uses_cache = uses_cache_,
                                .is_captured = is_internal()};
    sequence_ = std::make_unique<Sequence>(model_context_, request_, setup, prefix_match);
    if (!internal_) proposer_.open(setup);
    stage_ = Stage::running;
    if (!std::exchange(has_started_, true) && !internal_) report_cache_use(prefix_match);
    if (sequence_->length() == request_.prompt.size()) finish(FinishReason::token_limit);
}

void RequestState::report_cache_use(const cache::PrefixMatch& prefix_match) {
    const size_t cached = sequence_->length();
    summary_.cached_tokens = reported_length_ = cached;
    summary_.computed_tokens = prompt_length_ - cached;
    summary_.source = prefix_match.source;
    summary_.reason = uses_cache_ ? cache::explain(prefix_match.lookup) : cache::MissReason::cache_off;
    summary_.matched_tokens = prefix_match.lookup.matched;
    summary_.forks = prefix_match.lookup.forks;
    summary_.onward.assign_range(prefix_match.nearest | std::views::drop(summary_.matched_tokens));
    summary_.resumed_from_pin = prefix_match.priority == kv::Priority::pin;
    summary_.restore_ms = cached > 0 ? 1000 * model_context_.seconds_since(timed_until_) : 0;
    model_context_.stats.reused_tokens.at(std::to_underlying(summary_.source)) += cached;
    ++model_context_.stats.requests.at(std::to_underlying(summary_.reason));

    const bool shows_match = summary_.reason != cache::MissReason::hit && summary_.matched_tokens > 0;
    log::info("[prefix] cached={} of {} reason={}{} source={}{}", cached, prompt_length_,
              cache::name(summary_.reason),
              shows_match ? fmt::format(" matched={}", summary_.matched_tokens) : "", name(summary_.source),
              summary_.resumed_from_pin ? " pinned" : "");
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
    // An answer's last token is never computed.
    const bool has_finished = is_replaying_ && output_.stop();
    engine::DecodeInput input =
        sequence_->next_input(budget, request_.prompt.size() - (has_finished ? 1 : 0));
    input.wants_logits =
        sequence_->length() + input.tokens.size() == request_.prompt.size() && !output_.stop();
    return input;
}

void RequestState::advance(const engine::DecodeOutput& output) {
    if (!output.is_sound) {
        fail(Error(ErrorKind::internal, engine::kNotFinite));
        return;
    }
    const bool was_prefill = !has_read_;
    if (std::optional<SpeculativeBranch> branch = std::exchange(branch_, std::nullopt)) {
        verify(std::move(*branch), output.logits);
    } else {
        process_logits(output.logits);
    }
    record_time(was_prefill);
    sequence_->after_forward();
    if (const std::optional<FinishReason> stop = output_.stop(); stop && has_read_) {
        if (!is_replaying_) finish(*stop);
    } else if (request_.shift_after &&
               request_.prompt.size() == model_context_.engine.traits().sequence_context()) {
        shift_context(*request_.shift_after);
    }
}

/// Takes note of a run without a guess, and generates a token if that was the last.
void RequestState::process_logits(std::span<const float> logits) {
    const size_t length = sequence_->length();
    if (length + 1 >= request_.prompt.size()) is_replaying_ = false;
    if (!has_read_ && !internal_ && length > reported_length_) {
        model_context_.stats.computed_tokens += length - std::exchange(reported_length_, length);
        send_progress(length);
    }
    if (length == request_.prompt.size()) {
        if (!output_.stop()) generate(logits);
        has_read_ = true;
    }
}

/// Time is counted with the tokens that took it, so that rates are right while a request runs.
void RequestState::record_time(bool is_prefill) {
    const Time now = model_context_.now();
    const double seconds = std::chrono::duration<double>(now - std::exchange(timed_until_, now)).count();
    (is_prefill ? summary_.prompt_ms : summary_.generate_ms) += 1000 * seconds;
    SchedulerStats& stats = model_context_.stats;
    if (!internal_) (is_prefill ? stats.prompt_seconds : stats.generate_seconds) += seconds;
}

bool RequestState::waits_for_draft() const {
    const size_t length = sequence_->length();
    return draft() != nullptr && draft()->is_behind(length - std::min(length, has_read_ ? kDraftLag : 0));
}

void RequestState::begin_proposal(size_t limit) {
    const size_t room = model_context_.engine.traits().sequence_context() - request_.prompt.size();
    proposer_.begin(is_replaying_ || output_.stop() ? 0
                                                    : std::min({limit, tokens_to_generate() - 1, room - 1}));
}

std::optional<engine::DecodeInput> RequestState::verification_input() {
    Tokens tokens = proposer_.take();
    if (tokens.empty()) return std::nullopt;
    tokens.insert(tokens.begin(), request_.prompt.back());
    SpeculativeBranch& branch =
        branch_.emplace(sequence_->begin_branch(tokens.size(), SpeculativeBranch::Passes::one));
    return branch.input_for(std::move(tokens));
}

/// Samples from each token's logits for as long as the guess has the tokens that come out. So the sampler
/// sees just what it would without a guess.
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
    ++model_context_.stats.guesses;
    model_context_.stats.draft_tokens += draft_tokens.size();
    model_context_.stats.accepted_tokens += accepted;
    is_replaying_ = !branch.accept(1 + accepted);
}

void RequestState::generate(std::span<const float> logits) {
    const size_t context = model_context_.engine.traits().sequence_context();
    OutputToken token = output_.next(logits, request_.prompt.size() + 1 == context && !request_.shift_after);
    request_.prompt.push_back(token.chosen.token);
    channel_->send(std::move(token));

    SchedulerStats& stats = model_context_.stats;
    ++stats.generated_tokens;
    if (has_read_) return;
    const double wait = model_context_.seconds_since(arrival_);
    stats.first_token_seconds += wait;
    ++stats.first_token_counts.at(std::ranges::lower_bound(SchedulerStats::kFirstTokenBounds, wait) -
                                  SchedulerStats::kFirstTokenBounds.begin());
}

/// What remains is a new prompt, so that nothing of the dropped tokens lingers in any kind of state.
void RequestState::shift_context(size_t kept) {
    sequence_->cache_state();
    close();
    Tokens& tokens = request_.prompt;
    kept = image_spans_.round_down(std::min(kept, tokens.size() - std::min<size_t>(tokens.size(), 4)));
    const size_t end = image_spans_.round_up(kept + (tokens.size() - kept) / 2);
    tokens.erase(tokens.begin() + static_cast<ptrdiff_t>(kept), tokens.begin() + static_cast<ptrdiff_t>(end));
    image_spans_ = {tokens, request_.images};
    prompt_length_ = tokens.size();
    closed_length_ = kept;
    // A checkpoint where the kept tokens end serves the next shift.
    request_.message_starts = {kept};
    // What is left of a document must still go with it.
    const auto shifted = [&](size_t position) { return position - std::clamp(position, kept, end) + kept; };
    for (Request::Document& document : request_.documents) {
        document.begin = shifted(document.begin);
        document.end = shifted(document.end);
    }
    std::erase_if(request_.documents, [](const auto& document) { return document.begin == document.end; });
    summary_.was_shifted = true;
    stage_ = Stage::needs_search;
}

void RequestState::finish(FinishReason stop) {
    summary_.stop = stop;
    summary_.stop_string = output_.stop_string();
    summary_.generated_tokens = output_.count();
    sequence_->cache_state();
    if (internal_) internal_->deliver(sequence_->capture());
    close();
    end(summary_);
}

void RequestState::preempt() {
    if (sequence_) sequence_->cache_state();
    close();
    was_preempted_ = true;
    stage_ = Stage::waiting;
}

void RequestState::interrupt(const Error& error) {
    if (sequence_) sequence_->cache_state();
    end(error);
}

void RequestState::fail(const Error& error) {
    log::error("a request failed: {}", error.what());
    end(error);
}

void RequestState::close() {
    found_ = {};
    proposer_.close();
    branch_.reset();
    is_replaying_ = false;
    if (!sequence_) return;
    closed_length_ = sequence_->length();
    model_context_.stats.longest_sequence = std::max(model_context_.stats.longest_sequence, closed_length_);
    if (!summary_.pin_at) summary_.pin_at = sequence_->pin_at();
    sequence_.reset();
}

void RequestState::end(Event last) {
    close();
    stage_ = Stage::ended;
    last_ = std::move(last);
}

void RequestState::send_last_event() {
    if (last_) channel_->send(std::move(*last_));
}

}  // namespace reprise::scheduler
