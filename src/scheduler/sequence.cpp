#include "scheduler/sequence.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "base/log.h"

namespace reprise::scheduler {
namespace {

using pages::kPageTokens;
using pages::Rank;

template <class Work>
void try_to_cache(const Work& work) {
    try {
        work();
    } catch (const std::exception& error) {
        log::warning("state was not cached: {}", error.what());
    }
}

}  // namespace

std::vector<DocumentSpan> document_spans(const Request& request, size_t count) {
    std::vector<DocumentSpan> spans;
    for (const Request::Document& document : request.documents) {
        const bool is_stored = !document.id.empty();
        if ((!is_stored && !document.digest) || document.begin >= std::min(document.end, count)) continue;
        const Key digest = document.digest.value_or(Key());
        spans.push_back(
            {.id = document.id,
             .name = is_stored ? name_of(request.tenant, document.id) : name_of_text(request.tenant, digest),
             .version = is_stored ? document.version : document.fetched_at,
             .begin = document.begin,
             .end = document.end,
             .is_stored = is_stored,
             .is_private = document.is_private,
             .digest = digest,
             .fetched_at = document.fetched_at});
    }
    return spans;
}

Request::Document document_of(const DocumentSpan& span) {
    return {.id = span.id,
            .end = span.end,
            .begin = span.begin,
            .version = span.version,
            .digest = span.digest,
            .fetched_at = span.fetched_at,
            .is_private = span.is_private};
}

Sequence::Sequence(Workplace& workplace, const Request& request, Setup setup, Resumption& resumption)
    : workplace_(workplace),
      request_(request),
      setup_(std::move(setup)),
      images_(workplace.image_encoder, {request.prompt, request.images},
              setup_.uses_cache ? std::optional(request.tenant + '\0' + request.salt) : std::nullopt),
      table_(open(resumption)),
      saved_(resumption.source == Source::remote ? 0 : length()) {
    images_.move_to(length());
    if ((setup_.uses_cache || setup_.is_captured) && workplace.needs_checkpoints())
        try_to_cache([&] { plan(resumption); });
}

Sequence::~Sequence() {
    workplace_.engine.close(setup_.slot);
}

pages::Table Sequence::open(Resumption& resumption) {
    try {
        resumption.prefix.positions = images_.spans().positions();
        return workplace_.engine.open(setup_.slot, resumption.prefix);
    } catch (const Error& error) {
        log::warning("a prompt is read again, as {}", error.what());
        resumption = {.findings = {.length = request_.prompt.size(), .met_damage = true}};
        return workplace_.engine.open(setup_.slot, {.positions = images_.spans().positions()});
    }
}

void Sequence::plan(const Resumption& resumption) {
    const CheckpointOptions& options = workplace_.checkpoints;
    const size_t resume = resumption.prefix.length;
    const auto document_ends =
        std::ranges::to<std::vector>(request_.documents | std::views::transform(&Request::Document::end));
    const size_t step = workplace_.checkpoint_step();
    std::vector<cache::Outlook::Span> images;
    for (const ImageSpan& span : images_.spans().all())
        images.push_back({span.begin, span.end, span.tile + 1 == span.image->tiles.size()});
    planned_.assign_range(cache::plan_checkpoints(
        {.length = setup_.prompt_length,
         .resume = resume,
         .pin = options.pinning
                    ? cache::pin_point(request_.prompt, resumption.nearest, resume, options.min_gain)
                    : std::nullopt,
         .message_starts =
             std::span(request_.message_starts).first(step > 0 ? request_.message_starts.size() : 0),
         .document_ends = document_ends,
         .step = step,
         .images = images},
        options.most_on_path));
    if (prepares_document())
        std::erase_if(planned_, [](const cache::Mark& mark) { return mark.rank == Rank::newest; });
    if (resume == 0) return;

    // What it resumed from joins RAM, and if the disk should have it, that counts as a use there.
    pages::Snapshot start = snapshot(resume);
    start.pages.assign_range(std::span(resumption.prefix.pages).first(start.pages.size()));
    const bool is_document = std::ranges::contains(document_ends, resume, cache::document_checkpoint);
    start.checkpoints = {{resumption.prefix.checkpoint, is_document ? Rank::document : resumption.rank}};
    if (setup_.is_captured) captured_[resume] = start.checkpoints[0];
    const bool is_saved = resumption.source == Source::disk || start.checkpoints[0].rank >= Rank::pin;
    if (is_saved) workplace_.tiers.save(start, std::exchange(saved_, resume));
    workplace_.tiers.keep(start, 0, is_saved);
}

/// Such a request is no conversation: its document's checkpoint is the one that questions resume from.
bool Sequence::prepares_document() const {
    return request_.max_tokens == 0 && !request_.documents.empty() &&
           request_.documents.back().end >= setup_.prompt_length;
}

engine::Run Sequence::next_run(size_t room, size_t limit) {
    const bool passes_marks = workplace_.engine.traits().keeps_all_in_pages;
    size_t end = planned_.empty() || passes_marks ? limit : std::min(limit, planned_.front().position);
    if (const auto pause = pauses_.upper_bound(length()); pause != pauses_.end()) end = std::min(end, *pause);
    end = std::min(end, images_.run_limit());
    if (images_.is_joint()) room = end - length();
    // Even shares: a short last batch would read all the weights for a few tokens.
    const size_t count = divide_up(end - length(), divide_up(end - length(), room));
    for (; passes_marks && !planned_.empty() && planned_.front().position <= length() + count;
         planned_.pop_front()) {
        table_.reserve(count);
        ahead_.push_back(
            {table_.checkpoint_ahead(planned_.front().position - length()), planned_.front().rank});
    }
    return {.slot = setup_.slot,
            .table = &table_,
            .tokens = TokenSpan(request_.prompt).subspan(length(), count),
            .image = images_.rows(count)};
}

void Sequence::after_run() {
    images_.move_to(length());
    // Pages go to disk as they fill, which keeps the write queue short and loses little to a crash.
    const size_t whole = length() / kPageTokens * kPageTokens;
    if (setup_.uses_cache && workplace_.tiers.has_archive() && whole > saved_)
        try_to_cache([&] { save_pages(whole); });
    for (const pages::RankedCheckpoint& passed : std::exchange(ahead_, {}))
        try_to_cache([&] { keep(passed); });
    if (planned_.empty() || planned_.front().position != length()) return;
    try_to_cache([&] { keep({workplace_.engine.checkpoint(setup_.slot, table_), planned_.front().rank}); });
    planned_.pop_front();
}

void Sequence::keep_all() {
    if (length() == 0 || (!setup_.uses_cache && !setup_.is_captured)) return;
    try_to_cache([&] {
        if (setup_.uses_cache) {
            save_pages(length());
            workplace_.tiers.keep(snapshot(length()), 0, false);
        }
        if (workplace_.needs_checkpoints() && workplace_.checkpoints.most_on_path > 0 &&
            !images_.spans().cuts(length()) && (!prepares_document() || length() != setup_.prompt_length)) {
            keep({workplace_.engine.checkpoint(setup_.slot, table_), Rank::newest});
        }
    });
}

pages::Prefix Sequence::share(size_t count) {
    workplace_.engine.settle(setup_.slot, table_);
    return {.length = count,
            .pages = {std::from_range, table_.full().first(divide_up(count, kPageTokens))},
            .checkpoint =
                workplace_.needs_checkpoints() ? workplace_.engine.checkpoint(setup_.slot, table_) : nullptr};
}

pages::Snapshot Sequence::capture() {
    workplace_.engine.settle(setup_.slot, table_);
    pages::Snapshot state = snapshot(length());
    for (const auto& held : workplace_.tiers.ram().checkpoints_of(state.scope, state.tokens))
        captured_[held.checkpoint->position] = held;
    state.checkpoints.assign_range(captured_ | std::views::values);
    return state;
}

pages::Snapshot Sequence::snapshot(size_t count) const {
    return {.scope = setup_.scope,
            .tokens = {std::from_range, TokenSpan(request_.prompt).first(count)},
            .pages = {std::from_range, table_.full().first(divide_up(count, kPageTokens))},
            .documents = document_spans(request_, count)};
}

void Sequence::save_pages(size_t count) {
    workplace_.engine.settle(setup_.slot, table_);
    workplace_.tiers.save(snapshot(count), saved_);
    saved_ = count;
}

void Sequence::keep(const pages::RankedCheckpoint& ranked) {
    const size_t position = ranked.checkpoint->position;
    if (setup_.is_captured) captured_[position] = ranked;
    if (!setup_.uses_cache) return;

    pages::Snapshot state = snapshot(position);
    state.checkpoints = {ranked};
    const bool is_urgent = ranked.rank >= Rank::pin;
    if (is_urgent) workplace_.tiers.save(state, std::exchange(saved_, std::max(saved_, position)));
    // A turn's checkpoints replace those of the turn before as the conversation's newest.
    const size_t turn =
        request_.message_starts.empty() ? setup_.prompt_length - 1 : request_.message_starts.back();
    workplace_.tiers.keep(
        state, ranked.rank == Rank::newest && !setup_.is_captured ? std::min(turn, position) : 0, is_urgent);
    if (ranked.rank != Rank::pin) return;
    pin_at_ = position;
    const pages::Shape& shape = workplace_.engine.memory().shape();
    log::info("[pin] position={} bytes={}", position,
              shape.checkpoint_bytes(position) - shape.opaque_bytes + ranked.checkpoint->opaque.size());
}

}  // namespace reprise::scheduler
