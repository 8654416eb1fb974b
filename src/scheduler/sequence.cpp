#include "scheduler/sequence.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "base/log.h"

namespace reprise::scheduler {
namespace {

using kv::kPageTokens;
using kv::Priority;

template <class Work>
void try_to_cache(const Work& work) {
    try {
        work();
    } catch (const std::exception& error) {
        log::warning("state was not cached: {}", error.what());
    }
}

/// An MTP head reads an image only through the target model's hidden states.
std::span<const model::ImageRef> images_to_encode(const ModelContext& model_context, const Request& request) {
    if (model_context.engine.traits().is_mtp_head) return {};
    return request.images;
}

}  // namespace

Sequence::Sequence(ModelContext& model_context, const Request& request, Setup setup,
                   cache::PrefixMatch& prefix_match)
    : model_context_(model_context),
      request_(request),
      setup_(std::move(setup)),
      images_(model_context.image_encoder, {request.prompt, images_to_encode(model_context, request)},
              setup_.uses_cache ? std::optional(request.tenant + '\0' + request.salt) : std::nullopt),
      table_(open(prefix_match)),
      saved_length_(prefix_match.source == CacheTier::remote ? 0 : length()),
      grid_length_(length()),
      chunks_end_(length()) {
    images_.move_to(length());
    if ((setup_.uses_cache || setup_.is_captured) && model_context.needs_checkpoints())
        try_to_cache([&] { plan_checkpoints(prefix_match); });
}

Sequence::~Sequence() {
    model_context_.engine.close(setup_.slot);
}

kv::PageTable Sequence::open(cache::PrefixMatch& prefix_match) {
    model_context_.engine.announce(setup_.slot, request_.prompt.size());
    try {
        prefix_match.prefix.positions = images_.spans().positions();
        return model_context_.engine.open(setup_.slot, prefix_match.prefix);
    } catch (const Error& error) {
        log::warning("a prompt is prefilled again, as {}", error.what());
        prefix_match = {.lookup = {.length = request_.prompt.size(), .met_damage = true}};
        return model_context_.engine.open(setup_.slot, {.positions = images_.spans().positions()});
    }
}

void Sequence::plan_checkpoints(const cache::PrefixMatch& prefix_match) {
    const CheckpointOptions& options = model_context_.checkpoints;
    const size_t resume = prefix_match.prefix.length;
    const std::vector<size_t> ends = document_ends(request_);
    const size_t step = model_context_.checkpoint_step();
    std::vector<cache::PromptInfo::Span> images;
    for (const ImageSpan& span : images_.spans().all())
        images.push_back({span.begin, span.end, span.tile + 1 == span.image->tiles.size()});
    planned_.assign_range(cache::plan_checkpoints(
        {.length = setup_.prompt_length,
         .resume = resume,
         .pin = options.pinning
                    ? cache::pin_point(request_.prompt, prefix_match.nearest, resume, options.min_gain)
                    : std::nullopt,
         .message_starts =
             std::span(request_.message_starts).first(step > 0 ? request_.message_starts.size() : 0),
         .loop_start = step > 0 ? request_.loop_start : std::nullopt,
         .document_ends = ends,
         .step = step,
         .images = images,
         .round_down = [this](size_t position) { return grid().round_down(position); }},
        options.max_on_path));
    if (only_prefills_document())
        std::erase_if(planned_,
                      [](const cache::CheckpointSite& site) { return site.priority == Priority::newest; });
    if (resume == 0) return;
    // On a grid, a turn has too few checkpoints to be told from an abandoned answer.
    if (prefix_match.lookup.forks && !request_.message_starts.empty() && !grid().is_on() &&
        cache::may_rewrite_answer(turn(), {.position = resume, .priority = prefix_match.priority}))
        model_context_.tiers.drop_abandoned_answer(setup_.scope, request_.prompt);

    // The matched prefix goes into RAM. If it belongs on disk too, saving it again counts as a use there.
    kv::Snapshot start = snapshot(resume);
    start.pages.assign_range(std::span(prefix_match.prefix.pages).first(start.pages.size()));
    const bool is_document = std::ranges::contains(grid().document_checkpoints(request_), resume);
    start.checkpoints = {
        {prefix_match.prefix.checkpoint, is_document ? Priority::document : prefix_match.priority}};
    if (setup_.is_captured) captured_[resume] = start.checkpoints[0];
    const bool is_saved =
        prefix_match.source == CacheTier::disk || start.checkpoints[0].priority >= Priority::pin;
    if (is_saved) model_context_.tiers.save(start, std::exchange(saved_length_, resume));
    model_context_.tiers.insert(start, {}, is_saved);
}

cache::Turn Sequence::turn() const {
    const auto round_down = [this](size_t position) { return grid().round_down(position); };
    const std::vector<size_t>& starts = request_.message_starts;
    return {.start = round_down(starts.empty() ? setup_.prompt_length - 1 : starts.back()),
            .loop_start = request_.loop_start.transform(round_down)};
}

/// Such a request is not a conversation: later questions resume from the document's checkpoint, not from its
/// end.
bool Sequence::only_prefills_document() const {
    return request_.max_tokens == 0 && !request_.documents.empty() &&
           request_.documents.back().end >= setup_.prompt_length;
}

size_t Sequence::cacheable_limit() const {
    return grid().is_on() && chunks_end_ < length() ? grid_length_ : request_.prompt.size();
}

size_t Sequence::chunk_size(size_t budget, size_t limit) const {
    size_t end = std::min(limit, images_.input_limit());
    if (!planned_.empty() && !model_context_.engine.traits().keeps_all_in_pages)
        end = std::min(end, planned_.front().position);
    if (const auto next_break = breaks_.upper_bound(length()); next_break != breaks_.end())
        end = std::min(end, *next_break);
    if (images_.is_non_causal()) return end - length();
    if (grid().is_on()) return std::min(end, grid().next_line(length())) - length();
    // Chunks are of equal size: a short last batch would load all the weights for a few tokens.
    return divide_up(end - length(), divide_up(end - length(), budget));
}

void Sequence::align_to_grid(engine::DecodeInput& input) {
    const size_t end = length() + input.tokens.size();
    const size_t line = grid().next_line(length());
    const bool is_whole = chunks_end_ == length() && (end == line || end == images_.input_limit());
    if (is_whole) chunks_end_ = end;
    input.runs_alone = is_whole || input.tokens.size() > 1 || length() < setup_.prompt_length;

    // The cache shares these tokens' pages with prompts that have no image here, and whose chunk goes on.
    const bool meets_image =
        is_whole && !input.image && end < line && images_.spans().from(end).front().tile == 0;
    if (meets_image) input.padding = std::min(line, model_context_.engine.traits().context) - end;
}

engine::DecodeInput Sequence::next_input(size_t budget, size_t limit) {
    const bool passes_checkpoints = model_context_.engine.traits().keeps_all_in_pages;
    const size_t count = chunk_size(budget, limit);
    for (; passes_checkpoints && !planned_.empty() && planned_.front().position <= length() + count;
         planned_.pop_front()) {
        table_.reserve(count);
        pending_.push_back(
            {table_.checkpoint_ahead(planned_.front().position - length()), planned_.front().priority});
    }
    engine::DecodeInput input{.slot = setup_.slot,
                              .table = &table_,
                              .tokens = TokenSpan(request_.prompt).subspan(length(), count),
                              .image = images_.rows(count)};
    if (grid().is_on()) align_to_grid(input);
    return input;
}

bool Sequence::after_forward() {
    images_.move_to(length());
    if (chunks_end_ == length()) grid_length_ = grid().round_down(length());
    // Pages leave the engine as they fill, which keeps each copy and the write queue short, and loses little
    // to a crash.
    const size_t whole = grid().is_on() ? grid_length_ : length() / kPageTokens * kPageTokens;
    if (setup_.uses_cache && whole > saved_length_) try_to_cache([&] { save_pages(whole); });
    const bool has_passed_any = !pending_.empty();
    for (const kv::PrioritizedCheckpoint& passed : std::exchange(pending_, {}))
        try_to_cache([&] { cache_checkpoint(passed); });
    if (planned_.empty() || planned_.front().position != length()) return has_passed_any;
    try_to_cache([&] {
        cache_checkpoint({model_context_.engine.checkpoint(setup_.slot, table_), planned_.front().priority});
    });
    planned_.pop_front();
    return true;
}

void Sequence::cache_state() {
    const size_t count = cacheable_length();
    if (count == 0 || (!setup_.uses_cache && !setup_.is_captured)) return;
    try_to_cache([&] {
        if (setup_.uses_cache) {
            save_pages(count);
            model_context_.tiers.insert(snapshot(count), {}, false);
        }
        if (model_context_.needs_checkpoints() && model_context_.checkpoints.max_on_path > 0 &&
            count == length() && !images_.spans().cuts(count) &&
            (!only_prefills_document() || count != setup_.prompt_length)) {
            cache_checkpoint({model_context_.engine.checkpoint(setup_.slot, table_), Priority::newest});
        }
    });
}

kv::Prefix Sequence::share(size_t count) {
    model_context_.engine.sync_to_host(setup_.slot, table_);
    return {.length = count,
            .pages = {std::from_range, table_.full().first(divide_up(count, kPageTokens))},
            .checkpoint = model_context_.needs_checkpoints()
                              ? model_context_.engine.checkpoint(setup_.slot, table_)
                              : nullptr};
}

kv::Snapshot Sequence::capture() {
    model_context_.engine.sync_to_host(setup_.slot, table_);
    kv::Snapshot state = snapshot(length());
    for (const auto& held : model_context_.tiers.ram().checkpoints_of(state.scope, state.tokens))
        captured_[held.checkpoint->position] = held;
    state.checkpoints.assign_range(captured_ | std::views::values);
    return state;
}

kv::Snapshot Sequence::snapshot(size_t count) const {
    return {.scope = setup_.scope,
            .tokens = {std::from_range, TokenSpan(request_.prompt).first(count)},
            .pages = {std::from_range, table_.full().first(divide_up(count, kPageTokens))},
            .documents = document_spans(request_, count)};
}

void Sequence::save_pages(size_t count) {
    // Whatever follows the last whole chunk is never cached, and so is not worth copying.
    if (!grid().is_on() || count > saved_length_) model_context_.engine.sync_to_host(setup_.slot, table_);
    if (model_context_.tiers.has_disk_cache()) model_context_.tiers.save(snapshot(count), saved_length_);
    saved_length_ = count;
}

void Sequence::cache_checkpoint(const kv::PrioritizedCheckpoint& prioritized) {
    const size_t position = prioritized.checkpoint->position;
    if (setup_.is_captured) captured_[position] = prioritized;
    if (!setup_.uses_cache) return;

    kv::Snapshot state = snapshot(position);
    state.checkpoints = {prioritized};
    const bool is_urgent = prioritized.priority >= Priority::pin;
    if (is_urgent)
        model_context_.tiers.save(state, std::exchange(saved_length_, std::max(saved_length_, position)));
    // A turn's checkpoints replace those of the turn before as the conversation's newest.
    cache::Turn current = turn();
    const bool supersedes =
        prioritized.priority == Priority::newest && !setup_.is_captured && !request_.is_background;
    current.start = supersedes ? std::min(current.start, position) : 0;
    model_context_.tiers.insert(state, current, is_urgent);
    if (prioritized.priority != Priority::pin) return;
    pin_at_ = position;
    const kv::KvSpec& shape = model_context_.engine.kv_pool().shape();
    log::info("[pin] position={} bytes={}", position,
              shape.checkpoint_bytes(position) - shape.opaque_bytes + prioritized.checkpoint->opaque.size());
}

}  // namespace reprise::scheduler
