#include "scheduler/task.h"

#include <algorithm>
#include <format>
#include <utility>

#include "core/log.h"

namespace reprise::scheduler {
namespace {

using pages::kPageTokens;
using pages::Rank;

double milliseconds_since(std::chrono::steady_clock::time_point start) {
    return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
}

}  // namespace

size_t checkpoint_step(engine::Engine& engine, const CheckpointOptions& options) {
    return engine.traits().whole_sequence_checkpoints
               ? 0
               : cache::checkpoint_step(engine.memory().shape(), options.min_step);
}

Task::Task(const Shared& shared, Request request, std::shared_ptr<Channel> channel)
    : shared_(shared),
      request_(std::move(request)),
      prompt_length_(request_.prompt.size()),
      channel_(std::move(channel)),
      generation_(request_, shared.engine),
      uses_cache_(request_.use_cache && shared.tiers.is_enabled() && shared.checkpoints.most_pins > 0) {}

void Task::admit(size_t slot, std::function<void(Resumption)> done) {
    slot_ = slot;
    phase_start_ = Clock::now();
    uses_cache_ ? shared_.tiers.search(request_.tenant, request_.prompt, std::move(done)) : done({});
}

void Task::start(Resumption resumption) {
    open(resumption);
    saved_ = table_->length();
    summary_ = {.cached_tokens = saved_,
                .computed_tokens = prompt_length_ - saved_,
                .source = resumption.source,
                .reason = uses_cache_ ? cache::explain(resumption.findings) : cache::Reason::cache_off,
                .matched_tokens = resumption.findings.matched,
                .forks = resumption.findings.forks,
                .resumed_from_pin = resumption.rank == Rank::pin,
                .restore_ms = saved_ > 0 ? milliseconds_since(phase_start_) : 0};
    if (uses_cache_ && shared_.engine.memory().shape().needs_checkpoints()) plan(resumption);
    report();
    channel_->send(Progress{.total = prompt_length_, .cached = saved_, .done = saved_});
}

void Task::open(Resumption& resumption) {
    try {
        table_.emplace(shared_.engine.open(slot_, resumption.prefix));
    } catch (const Error& error) {
        log::warning("a prompt is read again, as {}", error.what());
        resumption = {.findings = {.length = prompt_length_, .met_damage = true}};
        table_.emplace(shared_.engine.open(slot_, {}));
    }
}

void Task::plan(const Resumption& resumption) {
    const CheckpointOptions& options = shared_.checkpoints;
    const size_t resume = resumption.prefix.length;
    std::vector<size_t> document_ends;
    for (const Request::Document& document : request_.documents) document_ends.push_back(document.end);
    const size_t step = checkpoint_step(shared_.engine, options);
    planned_.assign_range(cache::plan_checkpoints(
        {.length = prompt_length_,
         .resume = resume,
         .pin = options.pinning
                    ? cache::pin_point(request_.prompt, resumption.nearest, resume, options.min_gain)
                    : std::nullopt,
         .message_starts =
             step > 0 ? std::span<const size_t>(request_.message_starts) : std::span<const size_t>(),
         .document_ends = document_ends,
         .step = step},
        options.most_on_path));
    if (resume == 0) return;

    // What it resumed from joins RAM, and if the disk should have it, that counts as a use there.
    pages::Snapshot start = snapshot(resume);
    start.pages.assign_range(std::span(resumption.prefix.pages).first(start.pages.size()));
    const bool is_document = std::ranges::contains(document_ends, resume, cache::document_checkpoint);
    start.checkpoints = {{resumption.prefix.checkpoint, is_document ? Rank::document : resumption.rank}};
    const bool is_saved = resumption.source == Source::disk || start.checkpoints[0].rank >= Rank::pin;
    if (is_saved) shared_.tiers.save(start, resume);
    shared_.tiers.keep(start, 0, is_saved);
}

void Task::report() const {
    log::info("[prefix] cached={} of {} reason={}{} source={}{}", summary_.cached_tokens, prompt_length_,
              cache::name(summary_.reason),
              summary_.reason == cache::Reason::hit || summary_.matched_tokens == 0
                  ? ""
                  : std::format(" matched={}", summary_.matched_tokens),
              name(summary_.source), summary_.resumed_from_pin ? " pinned" : "");
}

engine::Run Task::next_run(size_t room) {
    const size_t begin = table_->length();
    const size_t left = (planned_.empty() ? request_.prompt.size() : planned_.front().position) - begin;
    // Even shares: a short last batch would read all the weights for a few tokens.
    const size_t count = divide_up(left, divide_up(left, room));
    return {.slot = slot_,
            .table = &*table_,
            .tokens = TokenSpan(request_.prompt).subspan(begin, count),
            .wants_logits = begin + count == request_.prompt.size() && !generation_.stop()};
}

void Task::advance(const engine::Outcome& outcome) {
    if (!outcome.is_sound) {
        fail(Error(Fault::internal, engine::kNotFinite));
        return;
    }
    const size_t length = table_->length();
    if (length <= prompt_length_)
        channel_->send(Progress{.total = prompt_length_, .cached = summary_.cached_tokens, .done = length});
    if (length == request_.prompt.size() && !generation_.stop()) {
        Piece piece = generation_.next(outcome.logits, length + 1 == shared_.engine.traits().context);
        request_.prompt.push_back(piece.chosen.token);
        channel_->send(std::move(piece));
    }
    if (length == prompt_length_) {
        summary_.prompt_ms = milliseconds_since(phase_start_);
        phase_start_ = Clock::now();
    }

    if (const std::optional<Stop> stop = generation_.stop(); stop && length >= prompt_length_) {
        summary_.stop = *stop;
        summary_.stop_string = generation_.stop_string();
        summary_.generated_tokens = generation_.count();
        summary_.generate_ms = milliseconds_since(phase_start_);
        keep_at_end();
        end(summary_);
        return;
    }
    save_whole_pages();
    if (!planned_.empty() && planned_.front().position == length) {
        keep(planned_.front().rank);
        planned_.pop_front();
    }
}

pages::Snapshot Task::snapshot(size_t length) const {
    pages::Snapshot made{.tenant = request_.tenant,
                         .tokens = {std::from_range, TokenSpan(request_.prompt).first(length)},
                         .pages = {std::from_range, table_->full().first(divide_up(length, kPageTokens))}};
    for (const auto& [id, end] : request_.documents) {
        if (!id.empty() && end > 0) made.documents.push_back({.id = id, .end = std::min(end, length)});
    }
    return made;
}

/// Pages go to disk as they fill, which keeps the write queue short and loses little to a crash.
void Task::save_whole_pages() {
    const size_t whole = table_->length() / kPageTokens * kPageTokens;
    if (!uses_cache_ || !shared_.tiers.has_disk() || whole <= saved_) return;
    try {
        shared_.engine.settle(slot_, *table_);
        shared_.tiers.save(snapshot(whole), saved_);
        saved_ = whole;
    } catch (const std::exception& error) {
        log::warning("state was not cached: {}", error.what());
    }
}

void Task::keep(std::optional<Rank> checkpoint) try {
    const size_t length = table_->length();
    shared_.engine.settle(slot_, *table_);
    pages::Snapshot state = snapshot(length);
    if (!checkpoint) {
        shared_.tiers.save(state, std::exchange(saved_, length));
        shared_.tiers.keep(state, 0, false);
        return;
    }
    state.checkpoints = {{shared_.engine.checkpoint(slot_, *table_), *checkpoint}};
    const bool is_urgent = *checkpoint >= Rank::pin;
    if (is_urgent) shared_.tiers.save(state, std::exchange(saved_, length));
    // This request's checkpoints replace those of the turn before as the conversation's newest.
    const size_t own = request_.message_starts.empty() ? prompt_length_ - 1 : request_.message_starts.back();
    shared_.tiers.keep(state, *checkpoint == Rank::newest ? std::min(own, length) : 0, is_urgent);
    if (*checkpoint != Rank::pin) return;
    summary_.pin_at = length;
    const pages::Shape& shape = shared_.engine.memory().shape();
    log::info(
        "[pin] position={} bytes={}", length,
        shape.checkpoint_bytes(length) - shape.opaque_bytes + state.checkpoints[0].checkpoint->opaque.size());
} catch (const std::exception& error) {
    log::warning("state was not cached: {}", error.what());
}

void Task::keep_at_end() {
    if (!uses_cache_ || !table_ || table_->length() == 0) return;
    keep(std::nullopt);
    if (shared_.engine.memory().shape().needs_checkpoints() && shared_.checkpoints.most_on_path > 0)
        keep(Rank::newest);
}

void Task::interrupt(const Error& error) {
    keep_at_end();
    end(error);
}

void Task::fail(const Error& error) {
    log::error("a request failed: {}", error.what());
    end(error);
}

void Task::end(Event last) {
    if (table_) shared_.engine.close(slot_);
    table_.reset();
    has_ended_ = true;
    channel_->send(std::move(last));
}

void Task::add_pages_in_use(std::vector<pages::Page>& pages) const {
    if (!table_) return;
    pages.append_range(table_->full());
    pages.append_range(table_->window());
}

}  // namespace reprise::scheduler
