#include "scheduler/request_state.h"

#include <algorithm>
#include <chrono>
#include <format>
#include <ranges>
#include <utility>

#include "base/log.h"

namespace reprise::scheduler {
namespace {

/// While it guesses, a draft may be this far behind. It reads those tokens on the way to its next guess.
constexpr size_t kDraftLag = 32;

}  // namespace

Task::Task(Workplace& workplace, Request request, std::shared_ptr<Channel> channel,
           std::optional<Errand> errand)
    : workplace_(workplace),
      request_(std::move(request)),
      scope_{.tenant = request_.tenant,
             .adapters = workplace.adapters.resolve(request_.tenant, request_.lora),
             .salt = request_.salt},
      channel_(std::move(channel)),
      errand_(std::move(errand)),
      spans_(request_.prompt, request_.images),
      generation_(request_, workplace.engine),
      guesser_(workplace, request_),
      prompt_length_(errand_ ? errand_->prompt_length : request_.prompt.size()),
      uses_cache_(request_.use_cache && workplace.has_cache()),
      arrival_(workplace.now()) {
    if (request_.shift_after == kWholePrompt) request_.shift_after = prompt_length_;
}

bool Task::is_generating() const {
    return is_running() && has_read_ && (is_replaying_ || sequence_->length() + 1 == request_.prompt.size());
}

Slot Task::record() const {
    const size_t count = stage_ == Stage::ended ? spans_.round_down(computed_) : prompt_length_;
    return {
        .scope = scope_,
        .tokens = std::make_shared<const Tokens>(std::from_range, TokenSpan(request_.prompt).first(count)),
        .prompt_length = std::min(count, prompt_length_),
        .images = request_.images,
        .documents = document_spans(request_, count),
        .is_uncached = !request_.use_cache};
}

void Task::claim(const Claim& claim) {
    if (request_.tenant != claim.tenant) return;
    const auto span = claim.part_of(request_.prompt, document_spans(request_, request_.prompt.size()));
    if (span) request_.documents.push_back(document_of(*span));
}

void Task::forget(const Retirement& retirement) {
    const auto is_covered = [&](const DocumentSpan& span) { return retirement.overtakes(span); };
    if (std::ranges::none_of(document_spans(request_, request_.prompt.size()), is_covered)) return;
    is_retired_ = true;
    uses_cache_ = false;
    if (sequence_) sequence_->stop_caching();
    if (draft() != nullptr) draft()->stop_caching();
}

/// The last token is computed for its logits. An errand needs none, but it does need the checkpoint before
/// the prompt's end.
size_t Task::resume_limit() const {
    if (!errand_) return spans_.round_down(request_.prompt.size() - 1);
    return workplace_.needs_checkpoints() ? spans_.round_down(prompt_length_ - 1) : request_.prompt.size();
}

size_t Task::common_with(const Task& other) const {
    if (!uses_cache_ || !other.uses_cache_ || scope_ != other.scope_) return 0;
    return std::min(spans_.round_down(common_prefix(request_.prompt, other.request_.prompt)), resume_limit());
}

void Task::admit(size_t slot) {
    summary_.slot = slot;
    stage_ = Stage::needs_search;
    if (!has_started_) counted_until_ = workplace_.now();
}

void Task::search(std::function<void(Letter)> done) {
    is_following_ = false;
    stage_ = uses_cache_ ? Stage::searching : Stage::found;
    if (!uses_cache_) return;
    in_ram_at_search_ = resumable_in_ram();
    workplace_.tiers.search(scope_, request_, resume_limit(),
                            [done = std::move(done), search = ++searches_](Resumption found) {
                                done([search, found = std::move(found)](Task& task) mutable {
                                    if (task.stage_ != Stage::searching || task.searches_ != search) return;
                                    task.accept(std::move(found));
                                });
                            });
}

void Task::accept(Resumption found) {
    // Eviction can leave the start of a tile.
    found.findings.cached = found.prefix.length = spans_.round_down(found.prefix.length);
    if (found.prefix.length == 0) found.source = Source::none;
    // Two tiles whose first ids are equal by chance must not share that id's cell in the cache.
    if (found.findings.forks && spans_.cuts(found.findings.matched)) uses_cache_ = false;
    found_ = std::move(found);
    stage_ = Stage::found;
}

size_t Task::resumable_in_ram() const {
    if (!uses_cache_) return 0;
    return workplace_.tiers.ram().resumable(scope_, TokenSpan(request_.prompt).first(resume_limit()));
}

void Task::start() {
    if (!is_following_ && resumable_in_ram() <= std::max(in_ram_at_search_, found_length())) {
        open();
        return;
    }
    // Its leader, or a task that ended during the search, has left its work in the cache.
    found_ = {};
    stage_ = Stage::needs_search;
}

void Task::start_from(Task& leader, size_t count) {
    try {
        found_.prefix = leader.sequence().share(count);
    } catch (const std::exception& error) {
        log::warning("a running request's state could not be shared: {}", error.what());
        open();
        return;
    }
    leader.guesser_.keep_all();  // For our draft to find.
    found_.rank = pages::Rank::reused;
    found_.source = Source::ram;
    found_.findings.cached = count;
    found_.findings.held = std::max(found_.findings.held, count);
    const Tokens& known = leader.request_.prompt;
    const size_t matched = common_prefix(request_.prompt, known);
    found_.note(request_.prompt, matched,
                matched < request_.prompt.size() ? TokenSpan(known).subspan(matched) : TokenSpan());
    open();
}

void Task::open() {
    Resumption resumption = std::exchange(found_, {});
    const Sequence::Setup setup{.scope = scope_,
                                .slot = slot(),
                                .prompt_length = prompt_length_,
                                .uses_cache = uses_cache_,
                                .is_captured = is_errand()};
    sequence_ = std::make_unique<Sequence>(workplace_, request_, setup, resumption);
    if (!errand_) guesser_.open(setup);
    stage_ = Stage::running;
    if (!std::exchange(has_started_, true) && !errand_) report(resumption);
    if (sequence_->length() == request_.prompt.size()) finish(Stop::token_limit);
}

void Task::report(const Resumption& resumption) {
    const size_t cached = sequence_->length();
    summary_.cached_tokens = furthest_ = cached;
    summary_.computed_tokens = prompt_length_ - cached;
    summary_.source = resumption.source;
    summary_.reason = uses_cache_ ? cache::explain(resumption.findings) : cache::Reason::cache_off;
    summary_.matched_tokens = resumption.findings.matched;
    summary_.forks = resumption.findings.forks;
    summary_.onward.assign_range(resumption.nearest | std::views::drop(summary_.matched_tokens));
    summary_.resumed_from_pin = resumption.rank == pages::Rank::pin;
    summary_.restore_ms = cached > 0 ? 1000 * workplace_.seconds_since(counted_until_) : 0;
    workplace_.usage.reused_tokens.at(std::to_underlying(summary_.source)) += cached;
    ++workplace_.usage.requests.at(std::to_underlying(summary_.reason));

    const bool says_where = summary_.reason != cache::Reason::hit && summary_.matched_tokens > 0;
    log::info("[prefix] cached={} of {} reason={}{} source={}{}", cached, prompt_length_,
              cache::name(summary_.reason),
              says_where ? std::format(" matched={}", summary_.matched_tokens) : "", name(summary_.source),
              summary_.resumed_from_pin ? " pinned" : "");
    send_progress(cached);
}

void Task::send_progress(size_t done) {
    channel_->send(Progress{.total = prompt_length_,
                            .cached = summary_.cached_tokens,
                            .done = done,
                            .slot = slot(),
                            .reason = summary_.reason});
}

engine::Run Task::next_run(size_t room) {
    // An answer's last token is never computed.
    const bool has_answered = is_replaying_ && generation_.stop();
    engine::Run run = sequence_->next_run(room, request_.prompt.size() - (has_answered ? 1 : 0));
    run.wants_logits =
        sequence_->length() + run.tokens.size() == request_.prompt.size() && !generation_.stop();
    return run;
}

void Task::advance(const engine::Outcome& outcome) {
    if (!outcome.is_sound) {
        fail(Error(Fault::internal, engine::kNotFinite));
        return;
    }
    const bool was_reading = !has_read_;
    if (std::optional<Trial> trial = std::exchange(trial_, std::nullopt)) {
        verify(std::move(*trial), outcome.logits);
    } else {
        take_in(outcome.logits);
    }
    count_time(was_reading);
    sequence_->after_run();
    if (const std::optional<Stop> stop = generation_.stop(); stop && has_read_) {
        if (!is_replaying_) finish(*stop);
    } else if (request_.shift_after &&
               request_.prompt.size() == workplace_.engine.traits().sequence_context()) {
        shift_context(*request_.shift_after);
    }
}

/// Takes note of a run without a guess, and generates a token if that was the last.
void Task::take_in(std::span<const float> logits) {
    const size_t length = sequence_->length();
    if (length + 1 >= request_.prompt.size()) is_replaying_ = false;
    if (!has_read_ && !errand_ && length > furthest_) {
        workplace_.usage.computed_tokens += length - std::exchange(furthest_, length);
        send_progress(length);
    }
    if (length == request_.prompt.size()) {
        if (!generation_.stop()) generate(logits);
        has_read_ = true;
    }
}

/// Time is counted with the tokens that took it, so that rates are right while a request runs.
void Task::count_time(bool as_reading) {
    const Time now = workplace_.now();
    const double seconds = std::chrono::duration<double>(now - std::exchange(counted_until_, now)).count();
    (as_reading ? summary_.prompt_ms : summary_.generate_ms) += 1000 * seconds;
    Usage& usage = workplace_.usage;
    if (!errand_) (as_reading ? usage.prompt_seconds : usage.generate_seconds) += seconds;
}

bool Task::waits_for_draft() const {
    const size_t length = sequence_->length();
    return draft() != nullptr && draft()->is_short_of(length - std::min(length, has_read_ ? kDraftLag : 0));
}

void Task::begin_guess(size_t limit) {
    const size_t room = workplace_.engine.traits().sequence_context() - request_.prompt.size();
    guesser_.begin(
        is_replaying_ || generation_.stop() ? 0 : std::min({limit, tokens_to_generate() - 1, room - 1}));
}

std::optional<engine::Run> Task::guessing_run() {
    Tokens tokens = guesser_.take();
    if (tokens.empty()) return std::nullopt;
    tokens.insert(tokens.begin(), request_.prompt.back());
    Trial& trial = trial_.emplace(sequence_->begin_trial(tokens.size(), Trial::Runs::one));
    return trial.run(std::move(tokens));
}

/// Samples from each token's logits for as long as the guess has the tokens that come out. So the sampler
/// sees just what it would without a guess.
void Task::verify(Trial trial, std::span<const float> logits) {
    const size_t vocabulary = workplace_.engine.traits().vocabulary;
    const TokenSpan guess = trial.tokens().subspan(1);
    size_t right = 0;
    for (;; ++right) {
        generate(logits.subspan(right * vocabulary, vocabulary));
        if (generation_.stop() || right == guess.size() || guess[right] != request_.prompt.back()) break;
    }
    guesser_.learn(guess.size(), right);
    summary_.guessed_tokens += guess.size();
    summary_.accepted_tokens += right;
    ++workplace_.usage.guesses;
    workplace_.usage.guessed_tokens += guess.size();
    workplace_.usage.accepted_tokens += right;
    is_replaying_ = !trial.keep(1 + right);
}

void Task::generate(std::span<const float> logits) {
    const size_t context = workplace_.engine.traits().sequence_context();
    Piece piece = generation_.next(logits, request_.prompt.size() + 1 == context && !request_.shift_after);
    request_.prompt.push_back(piece.chosen.token);
    channel_->send(std::move(piece));

    Usage& usage = workplace_.usage;
    ++usage.generated_tokens;
    if (has_read_) return;
    const double wait = workplace_.seconds_since(arrival_);
    usage.first_token_seconds += wait;
    ++usage.first_token_counts.at(std::ranges::lower_bound(Usage::kFirstTokenBounds, wait) -
                                  Usage::kFirstTokenBounds.begin());
}

/// What remains is a new prompt, so that nothing of the dropped tokens lingers in any kind of state.
void Task::shift_context(size_t kept) {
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

void Task::finish(Stop stop) {
    summary_.stop = stop;
    summary_.stop_string = generation_.stop_string();
    summary_.generated_tokens = generation_.count();
    sequence_->keep_all();
    if (errand_) errand_->deliver(sequence_->capture());
    close();
    end(summary_);
}

void Task::preempt() {
    if (sequence_) sequence_->keep_all();
    close();
    was_preempted_ = true;
    stage_ = Stage::waiting;
}

void Task::interrupt(const Error& error) {
    if (sequence_) sequence_->keep_all();
    end(error);
}

void Task::fail(const Error& error) {
    log::error("a request failed: {}", error.what());
    end(error);
}

void Task::close() {
    found_ = {};
    guesser_.close();
    trial_.reset();
    is_replaying_ = false;
    if (!sequence_) return;
    computed_ = sequence_->length();
    workplace_.usage.longest_sequence = std::max(workplace_.usage.longest_sequence, computed_);
    if (!summary_.pin_at) summary_.pin_at = sequence_->pin_at();
    sequence_.reset();
}

void Task::end(Event last) {
    close();
    stage_ = Stage::ended;
    last_ = std::move(last);
}

void Task::send_last_event() {
    if (last_) channel_->send(std::move(*last_));
}

}  // namespace reprise::scheduler
