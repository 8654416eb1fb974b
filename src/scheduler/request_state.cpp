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
      spans_(request_.prompt, request_.images),
      generation_(request_, model_context.engine),
      proposer_(model_context, request_),
      prompt_length_(internal_ ? internal_->prompt_length : request_.prompt.size()),
      uses_cache_(request_.use_cache && model_context.has_cache()),
      arrival_(model_context.now()) {
    if (request_.shift_after == kWholePrompt) request_.shift_after = prompt_length_;
}

bool RequestState::is_generating() const {
    return is_running() && has_read_ && (is_replaying_ || sequence_->length() + 1 == request_.prompt.size());
}

Slot RequestState::record() const {
    const size_t count = stage_ == Stage::ended ? spans_.round_down(computed_) : prompt_length_;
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
size_t RequestState::resume_limit() const {
    if (!internal_) return spans_.round_down(request_.prompt.size() - 1);
    return model_context_.needs_checkpoints() ? spans_.round_down(prompt_length_ - 1)
                                              : request_.prompt.size();
}

size_t RequestState::common_with(const RequestState& other) const {
    if (!uses_cache_ || !other.uses_cache_ || scope_ != other.scope_) return 0;
    return std::min(spans_.round_down(common_prefix(request_.prompt, other.request_.prompt)), resume_limit());
}

void RequestState::admit(size_t slot) {
    summary_.slot = slot;
    stage_ = Stage::needs_search;
    if (!has_started_) counted_until_ = model_context_.now();
}

void RequestState::search(std::function<void(Callback)> done) {
    is_following_ = false;
    stage_ = uses_cache_ ? Stage::searching : Stage::found;
    if (!uses_cache_) return;
    in_ram_at_search_ = resumable_in_ram();
    model_context_.tiers.lookup(scope_, request_.prompt, resume_limit(), document_ends(request_),
                                [done = std::move(done), search = ++searches_](cache::PrefixMatch found) {
                                    done([search, found = std::move(found)](RequestState& task) mutable {
                                        if (task.stage_ != Stage::searching || task.searches_ != search)
                                            return;
                                        task.accept(std::move(found));
                                    });
                                });
}

void RequestState::accept(cache::PrefixMatch found) {
    // Eviction can leave the start of a tile.
    found.lookup.cached = found.prefix.length = spans_.round_down(found.prefix.length);
    if (found.prefix.length == 0) found.source = CacheTier::none;
    // Two tiles whose first ids are equal by chance must not share that id's cell in the cache.
    if (found.lookup.forks && spans_.cuts(found.lookup.matched)) uses_cache_ = false;
    found_ = std::move(found);
    stage_ = Stage::found;
}

size_t RequestState::resumable_in_ram() const {
    if (!uses_cache_) return 0;
    return model_context_.tiers.ram().resumable(scope_, TokenSpan(request_.prompt).first(resume_limit()));
}

void RequestState::start() {
    if (!is_following_ && resumable_in_ram() <= std::max(in_ram_at_search_, found_length())) {
        open();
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
        open();
        return;
    }
    leader.proposer_.keep_all();  // For our draft to find.
    found_.priority = kv::Priority::reused;
    found_.source = CacheTier::ram;
    found_.lookup.cached = count;
    found_.lookup.held = std::max(found_.lookup.held, count);
    const Tokens& known = leader.request_.prompt;
    const size_t matched = common_prefix(request_.prompt, known);
    found_.update_nearest(request_.prompt, matched,
                          matched < request_.prompt.size() ? TokenSpan(known).subspan(matched) : TokenSpan());
    open();
}

void RequestState::open() {
    cache::PrefixMatch prefix_match = std::exchange(found_, {});
    const Sequence::Setup setup{.scope = scope_,
                                .slot = slot(),
                                .prompt_length = prompt_length_,
                                .uses_cache = uses_cache_,
                                .is_captured = is_internal()};
    sequence_ = std::make_unique<Sequence>(model_context_, request_, setup, prefix_match);
    if (!internal_) proposer_.open(setup);
    stage_ = Stage::running;
    if (!std::exchange(has_started_, true) && !internal_) report(prefix_match);
    if (sequence_->length() == request_.prompt.size()) finish(FinishReason::token_limit);
}

void RequestState::report(const cache::PrefixMatch& prefix_match) {
    const size_t cached = sequence_->length();
    summary_.cached_tokens = furthest_ = cached;
    summary_.computed_tokens = prompt_length_ - cached;
    summary_.source = prefix_match.source;
    summary_.reason = uses_cache_ ? cache::explain(prefix_match.lookup) : cache::MissReason::cache_off;
    summary_.matched_tokens = prefix_match.lookup.matched;
    summary_.forks = prefix_match.lookup.forks;
    summary_.onward.assign_range(prefix_match.nearest | std::views::drop(summary_.matched_tokens));
    summary_.resumed_from_pin = prefix_match.priority == kv::Priority::pin;
    summary_.restore_ms = cached > 0 ? 1000 * model_context_.seconds_since(counted_until_) : 0;
    model_context_.usage.reused_tokens.at(std::to_underlying(summary_.source)) += cached;
    ++model_context_.usage.requests.at(std::to_underlying(summary_.reason));

    const bool says_where = summary_.reason != cache::MissReason::hit && summary_.matched_tokens > 0;
    log::info("[prefix] cached={} of {} reason={}{} source={}{}", cached, prompt_length_,
              cache::name(summary_.reason),
              says_where ? fmt::format(" matched={}", summary_.matched_tokens) : "", name(summary_.source),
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

engine::DecodeInput RequestState::next_run(size_t room) {
    // An answer's last token is never computed.
    const bool has_answered = is_replaying_ && generation_.stop();
    engine::DecodeInput run = sequence_->next_run(room, request_.prompt.size() - (has_answered ? 1 : 0));
    run.wants_logits =
        sequence_->length() + run.tokens.size() == request_.prompt.size() && !generation_.stop();
    return run;
}

void RequestState::advance(const engine::DecodeOutput& output) {
    if (!output.is_sound) {
        fail(Error(ErrorKind::internal, engine::kNotFinite));
        return;
    }
    const bool was_reading = !has_read_;
    if (std::optional<SpeculativeBranch> branch = std::exchange(branch_, std::nullopt)) {
        verify(std::move(*branch), output.logits);
    } else {
        take_in(output.logits);
    }
    count_time(was_reading);
    sequence_->after_run();
    if (const std::optional<FinishReason> stop = generation_.stop(); stop && has_read_) {
        if (!is_replaying_) finish(*stop);
    } else if (request_.shift_after &&
               request_.prompt.size() == model_context_.engine.traits().sequence_context()) {
        shift_context(*request_.shift_after);
    }
}

/// Takes note of a run without a guess, and generates a token if that was the last.
void RequestState::take_in(std::span<const float> logits) {
    const size_t length = sequence_->length();
    if (length + 1 >= request_.prompt.size()) is_replaying_ = false;
    if (!has_read_ && !internal_ && length > furthest_) {
        model_context_.usage.computed_tokens += length - std::exchange(furthest_, length);
        send_progress(length);
    }
    if (length == request_.prompt.size()) {
        if (!generation_.stop()) generate(logits);
        has_read_ = true;
    }
}

/// Time is counted with the tokens that took it, so that rates are right while a request runs.
void RequestState::count_time(bool as_reading) {
    const Time now = model_context_.now();
    const double seconds = std::chrono::duration<double>(now - std::exchange(counted_until_, now)).count();
    (as_reading ? summary_.prompt_ms : summary_.generate_ms) += 1000 * seconds;
    SchedulerStats& usage = model_context_.usage;
    if (!internal_) (as_reading ? usage.prompt_seconds : usage.generate_seconds) += seconds;
}

bool RequestState::waits_for_draft() const {
    const size_t length = sequence_->length();
    return draft() != nullptr && draft()->is_short_of(length - std::min(length, has_read_ ? kDraftLag : 0));
}

void RequestState::begin_guess(size_t limit) {
    const size_t room = model_context_.engine.traits().sequence_context() - request_.prompt.size();
    proposer_.begin(
        is_replaying_ || generation_.stop() ? 0 : std::min({limit, tokens_to_generate() - 1, room - 1}));
}

std::optional<engine::DecodeInput> RequestState::guessing_run() {
    Tokens tokens = proposer_.take();
    if (tokens.empty()) return std::nullopt;
    tokens.insert(tokens.begin(), request_.prompt.back());
    SpeculativeBranch& branch =
        branch_.emplace(sequence_->begin_branch(tokens.size(), SpeculativeBranch::Runs::one));
    return branch.run(std::move(tokens));
}

/// Samples from each token's logits for as long as the guess has the tokens that come out. So the sampler
/// sees just what it would without a guess.
void RequestState::verify(SpeculativeBranch branch, std::span<const float> logits) {
    const size_t vocabulary = model_context_.engine.traits().vocabulary;
    const TokenSpan guess = branch.tokens().subspan(1);
    size_t right = 0;
    for (;; ++right) {
        generate(logits.subspan(right * vocabulary, vocabulary));
        if (generation_.stop() || right == guess.size() || guess[right] != request_.prompt.back()) break;
    }
    proposer_.learn(guess.size(), right);
    summary_.draft_tokens += guess.size();
    summary_.accepted_tokens += right;
    ++model_context_.usage.guesses;
    model_context_.usage.draft_tokens += guess.size();
    model_context_.usage.accepted_tokens += right;
    is_replaying_ = !branch.keep(1 + right);
}

void RequestState::generate(std::span<const float> logits) {
    const size_t context = model_context_.engine.traits().sequence_context();
    OutputToken piece =
        generation_.next(logits, request_.prompt.size() + 1 == context && !request_.shift_after);
    request_.prompt.push_back(piece.chosen.token);
    channel_->send(std::move(piece));

    SchedulerStats& usage = model_context_.usage;
    ++usage.generated_tokens;
    if (has_read_) return;
    const double wait = model_context_.seconds_since(arrival_);
    usage.first_token_seconds += wait;
    ++usage.first_token_counts.at(std::ranges::lower_bound(SchedulerStats::kFirstTokenBounds, wait) -
                                  SchedulerStats::kFirstTokenBounds.begin());
}

/// What remains is a new prompt, so that nothing of the dropped tokens lingers in any kind of state.
void RequestState::shift_context(size_t kept) {
    sequence_->keep_all();
    close();
    Tokens& tokens = request_.prompt;
    kept = spans_.round_down(std::min(kept, tokens.size() - std::min<size_t>(tokens.size(), 4)));
    const size_t end = spans_.round_up(kept + (tokens.size() - kept) / 2);
    tokens.erase(tokens.begin() + static_cast<ptrdiff_t>(kept), tokens.begin() + static_cast<ptrdiff_t>(end));
    spans_ = {tokens, request_.images};
    prompt_length_ = tokens.size();
    computed_ = kept;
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
    summary_.stop_string = generation_.stop_string();
    summary_.generated_tokens = generation_.count();
    sequence_->keep_all();
    if (internal_) internal_->deliver(sequence_->capture());
    close();
    end(summary_);
}

void RequestState::preempt() {
    if (sequence_) sequence_->keep_all();
    close();
    was_preempted_ = true;
    stage_ = Stage::waiting;
}

void RequestState::interrupt(const Error& error) {
    if (sequence_) sequence_->keep_all();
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
    computed_ = sequence_->length();
    model_context_.usage.longest_sequence = std::max(model_context_.usage.longest_sequence, computed_);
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
