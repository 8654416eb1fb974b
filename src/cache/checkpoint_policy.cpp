#include "cache/checkpoint_policy.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <utility>

namespace reprise::cache {
namespace {

/// Moves a position out of an image, and down to the prefix grid.
size_t resumable_near(size_t position, const PromptInfo& prompt_info) {
    const auto span = std::ranges::upper_bound(prompt_info.images, position, {}, &PromptInfo::Span::end);
    if (span != prompt_info.images.end() && span->begin < position)
        position = span->end < prompt_info.length ? span->end : span->begin;
    return prompt_info.round_down(position);
}

}  // namespace

std::optional<size_t> pin_point(TokenSpan prompt, TokenSpan known, size_t resume, size_t min_gain) {
    const size_t fork = common_prefix(prompt, known);
    if (fork == prompt.size() || fork == known.size()) return std::nullopt;
    if (fork <= resume || fork - resume < min_gain) return std::nullopt;
    return fork;
}

size_t checkpoint_step(const kv::KvSpec& shape, size_t min_step) {
    if (!shape.needs_checkpoints()) return 1;
    const size_t bytes = shape.checkpoint_bytes(shape.window_tokens);
    const size_t break_even = shape.full.token_bytes() == 0 ? 0 : divide_up(bytes, shape.full.token_bytes());
    return std::max({min_step, break_even, 2 * shape.window_tokens, size_t{1}});
}

size_t least_useful(std::span<const CheckpointSite> path) {
    return std::ranges::min(std::views::iota(size_t{0}, path.size()), {}, [&](size_t i) {
        return std::pair(path[i].priority, path[i].position - (i == 0 ? 0 : path[i - 1].position));
    });
}

Priority priority_after(const Turn& turn, CheckpointSite site) {
    if (site.position == turn.loop_start) return std::max(site.priority, Priority::newest);
    return site.priority == Priority::newest && site.position < turn.start ? Priority::boundary
                                                                           : site.priority;
}

bool is_abandoned_answer(std::span<const Priority> beyond_fork) {
    return beyond_fork.size() < kNewestPerTurn &&
           std::ranges::all_of(beyond_fork, [](Priority priority) { return priority == Priority::newest; });
}

std::vector<CheckpointSite> plan_checkpoints(const PromptInfo& prompt_info, size_t limit) {
    std::map<size_t, Priority> priorities;
    const auto add = [&](size_t position, Priority priority) {
        position = resumable_near(position, prompt_info);
        if (position > prompt_info.resume && position < prompt_info.length)
            priorities[position] = std::max(priorities[position], priority);
    };
    // Thinning the plan takes quadratic time, so a very long prompt starts with a wider interval.
    const size_t step =
        prompt_info.step *
        std::max<size_t>(1, prompt_info.step == 0 ? 0 : prompt_info.length / prompt_info.step / 1024);
    for (size_t position = step; step > 0 && position < prompt_info.length; position += step)
        add(position, Priority::interval);
    for (const size_t start : prompt_info.message_starts) add(start, Priority::boundary);
    // Other questions about an image diverge after it. The last image's checkpoint is worth saving to disk.
    for (const PromptInfo::Span& span : prompt_info.images) {
        if (span.ends_image)
            add(span.end, &span == &prompt_info.images.back() ? Priority::reused : Priority::boundary);
    }
    // Templates that drop reasoning make the next turn diverge at the generation prompt. A request that pins
    // is not such a turn, so no request puts more than three checkpoints on disk, besides a tool loop's.
    if (!prompt_info.message_starts.empty() && !prompt_info.pin)
        add(prompt_info.message_starts.back(), Priority::newest);
    if (prompt_info.loop_start) add(*prompt_info.loop_start, Priority::newest);
    add(prompt_info.length - 1, Priority::newest);
    if (prompt_info.pin) add(*prompt_info.pin, Priority::pin);
    for (const size_t end : prompt_info.document_ends) add(document_checkpoint(end), Priority::document);

    std::vector<CheckpointSite> plan;
    plan.reserve(priorities.size());
    for (const auto& [position, priority] : priorities)
        plan.push_back({.position = position, .priority = priority});
    while (plan.size() > limit) plan.erase(plan.begin() + static_cast<ptrdiff_t>(least_useful(plan)));
    return plan;
}

}  // namespace reprise::cache
